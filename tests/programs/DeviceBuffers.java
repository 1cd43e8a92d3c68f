import java.lang.ref.Cleaner;

/** Usage: DeviceBuffers LIBRARY broken|periodic|freed STEPS. Cleaners own OpenCL buffers. */
public class DeviceBuffers {
    static final Cleaner CLEANER = Cleaner.create();

    static native void open();

    static native long create(int bytes);

    static native void release(long buffer);

    static class Buffer {
        final Cleaner.Cleanable cleanable;

        Buffer() {
            long handle = create(8 << 20); // CALLER
            if (handle == 0) {
                throw new OutOfMemoryError("the device is full");
            }
            cleanable = CLEANER.register(this, () -> release(handle));
        }
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        open();
        long start = System.nanoTime();
        for (int step = 1; step <= Integer.parseInt(arguments[2]); step++) {
            if (arguments[1].equals("freed")) {
                new Buffer().cleanable.clean();
            } else {
                new Buffer();
            }
            if (arguments[1].equals("periodic") && step % 10 == 0) {
                System.gc();
            }
            System.out.println("step " + step);
        }
        System.out.println("took " + (System.nanoTime() - start) / 1e9 + " s");
    }
}
