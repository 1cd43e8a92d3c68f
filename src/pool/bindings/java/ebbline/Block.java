package ebbline;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * Memory from a {@link Pool}. Once it has ended, every use throws an {@link IllegalStateException}.
 */
public final class Block implements AutoCloseable {
  private final Pool pool;
  private final long handle;
  private final long size;
  private final Core.Claim claim;
  private Scope scope;

  Block(Pool pool, long handle, long size, Scope scope) {
    this.pool = pool;
    this.handle = handle;
    this.size = size;
    claim = pool.core.new Claim(this, core -> Native.free(core, handle));
    join(scope);
  }

  public long size() {
    return size;
  }

  /** Valid while the block is live, and so only while it is reachable. */
  public long address() {
    return pool.core.call(core -> Native.address(core, handle));
  }

  /** Copies to a host block, at an offset in bytes. No other thread may end it meanwhile. */
  public void write(long offset, byte[] data) {
    access(offset, data.length, view -> view.put(data));
  }

  public void write(long offset, float[] data) {
    access(offset, 4L * data.length, view -> view.asFloatBuffer().put(data));
  }

  public void read(long offset, byte[] data) {
    access(offset, data.length, view -> view.get(data));
  }

  public void read(long offset, float[] data) {
    access(offset, 4L * data.length, view -> view.asFloatBuffer().get(data));
  }

  /** Takes the block out of its scope. It then lasts until it is closed or unreachable. */
  public Block keep() {
    return keep(null);
  }

  /** Moves the block to another scope. */
  public synchronized Block keep(Scope in) {
    pool.core.run(core -> Native.keep(core, handle, in != null ? in.handle : Native.NO_SCOPE));
    join(in);
    return this;
  }

  /** The block is also used on that CUstream, so its free must wait for that one too. */
  public synchronized void recordStream(long stream) {
    pool.core.run(core -> Native.recordStream(core, handle, stream));
  }

  /** Frees the block. Unlike {@link #close}, this throws if it has already ended. */
  public synchronized void free() {
    address();
    close();
  }

  @Override
  public synchronized void close() {
    claim.end();
    join(null);
  }

  private void join(Scope next) {
    if (scope != null) {
      scope.members.remove(claim);
    }
    scope = next;
    if (next != null) {
      next.members.add(claim);
    }
  }

  private void access(long offset, long length, Consumer<ByteBuffer> copy) {
    if (!pool.isOnHost) {
      throw new UnsupportedOperationException("the host cannot address device memory");
    }
    Objects.checkFromIndexSize(offset, length, size);
    try {
      pool.core.run(
          core -> {
            long start = Native.address(core, handle) + offset;
            copy.accept(Native.view(start, Math.toIntExact(length)).order(ByteOrder.nativeOrder()));
          });
    } finally {
      Reference.reachabilityFence(this);
    }
  }
}
