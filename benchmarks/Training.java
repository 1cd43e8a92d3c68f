import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import sun.misc.Unsafe;

/** Usage: Training STEPS REQUEST_FD REPLY_FD. It takes STEPS steps for each byte that it reads. */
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

    public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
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
