import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import sun.misc.Unsafe;

/**
 * Usage: Training STEPS REQUEST_FD REPLY_FD, which takes STEPS steps for each byte that it reads.
 * Or: Training broken|periodic|freed STEPS, whose steps each leave a buffer to a cleaner.
 */
public class Training {
    static final int WIDTH = 64;
    static Unsafe unsafe;
    static double total;

    /** Layers on the Java heap, with a native block for each result, as a JNI tensor has. */
    static void step() {
        List<float[]> outputs = new ArrayList<>(List.of(new float[WIDTH * WIDTH]));
        for (int layer = 0; layer < 12; layer++) {
            long block = unsafe.allocateMemory(4L * WIDTH * WIDTH);
            float[] input = outputs.get(layer);
            float[] output = new float[WIDTH * WIDTH];
            for (int cell = 0; cell < output.length; cell++) {
                for (int term = 0; term < 8; term++) {
                    output[cell] += input[(cell + term) % input.length] * 0.1f + term;
                }
                unsafe.putFloat(block + 4L * cell, output[cell]);
            }
            total += unsafe.getFloat(block);
            outputs.add(output);
            unsafe.freeMemory(block);
        }
    }

    static void leaveBuffers(String form, int steps) {
        long start = System.nanoTime();
        for (int step = 1; step <= steps; step++) {
            ByteBuffer buffer = ByteBuffer.allocateDirect(8 << 20);
            for (int pass = 0; pass < 16; pass++) {
                for (int at = 0; at < buffer.capacity(); at += 8) {
                    buffer.putDouble(at, buffer.getDouble(at) * 0.5 + pass);
                }
            }
            if (form.equals("freed")) {
                unsafe.invokeCleaner(buffer);
            } else if (form.equals("periodic") && step % 10 == 0) {
                System.gc();
            }
            System.out.println("step " + step);
        }
        System.out.println("took " + (System.nanoTime() - start) / 1e9 + " s");
    }

    public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        if (arguments.length == 2) {
            leaveBuffers(arguments[0], Integer.parseInt(arguments[1]));
            return;
        }
        try (var requests = new FileInputStream("/dev/fd/" + arguments[1]);
                var replies = new FileOutputStream("/dev/fd/" + arguments[2])) {
            for (int step = 0; step < 2000; step++) {
                step();
            }
            replies.write((ProcessHandle.current().pid() + "\n").getBytes());
            while (requests.read() >= 0) {
                for (int step = 0; step < Integer.parseInt(arguments[0]); step++) {
                    step();
                }
                replies.write('\n');
            }
        }
    }
}
