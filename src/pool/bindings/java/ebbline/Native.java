package ebbline;

import java.nio.ByteBuffer;
import java.util.function.IntConsumer;

/** The C ABI. A failure is thrown with the pool's own message. */
final class Native {
  static final long NO_SCOPE = 1;
  static final int FULL = 1;

  static {
    System.loadLibrary("ebbline-pool-jni");
  }

  private Native() {}

  static native long create(
      int device,
      String name,
      long softLimit,
      long hardLimit,
      long headroom,
      int retention,
      int idleSteps,
      double collectionBudget,
      IntConsumer collector);

  static native void destroy(long pool);

  static native long allocate(long pool, long size, long stream, long scope);

  /** Returns whether the block was live. */
  static native boolean free(long pool, long handle);

  static native long address(long pool, long handle);

  static native ByteBuffer view(long address, int size);

  static native void keep(long pool, long handle, long scope);

  static native void recordStream(long pool, long handle, long stream);

  static native void retireStream(long pool, long stream);

  static native long openScope(long pool, String name, boolean isStep);

  static native void closeScope(long pool, long scope);

  static native long reclaim(long pool, boolean withGarbage);

  static native void stats(long pool, long[] fields);
}
