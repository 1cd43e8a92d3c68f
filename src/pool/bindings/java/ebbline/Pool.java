package ebbline;

import java.util.Objects;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * A pool of host or CUDA memory. Any thread may use it. A request that cannot be met throws an
 * {@link OutOfMemoryError} that says who holds the memory.
 */
public final class Pool implements AutoCloseable {
  /** Sizes are in bytes, and 0 means none. */
  public static final class Options {
    String name = "";
    long softLimit;
    long hardLimit;
    long headroom;
    int retention;
    int idleSteps;
    double collectionBudget;
    boolean collects = true;

    public Options name(String name) {
      this.name = Objects.requireNonNull(name, "name");
      return this;
    }

    public Options softLimit(long bytes) {
      softLimit = notNegative(bytes, "the soft limit");
      return this;
    }

    public Options hardLimit(long bytes) {
      hardLimit = notNegative(bytes, "the hard limit");
      return this;
    }

    public Options headroom(long bytes) {
      headroom = notNegative(bytes, "the headroom");
      return this;
    }

    /** Releases memory that has been idle for so many steps; with 0, at once. */
    public Options idleSteps(int steps) {
      idleSteps = (int) notNegative(steps, "the number of idle steps");
      retention = steps > 0 ? 1 : 2;
      return this;
    }

    /** The share of the time that early collections may take; with 0, there are none. */
    public Options collectionBudget(double share) {
      collectionBudget = share == 0 ? -1 : share;
      return this;
    }

    /** Whether the pool may call {@link System#gc} under pressure. */
    public Options collects(boolean collects) {
      this.collects = collects;
      return this;
    }
  }

  /** The first fields of {@code ebbline_pool_stats}, and its counts of collections. */
  public static final class Stats {
    public final long used;
    public final long pending;
    public final long reserved;
    public final long peakUsed;
    public final long peakReserved;
    public final long blocks;
    public final long youngCollections;
    public final long fullCollections;

    private Stats(long[] fields) {
      used = fields[0];
      pending = fields[1];
      reserved = fields[2];
      peakUsed = fields[3];
      peakReserved = fields[4];
      blocks = fields[5];
      youngCollections = fields[13];
      fullCollections = fields[14];
    }
  }

  final Core core;
  final boolean isOnHost;
  final ThreadLocal<Scope> innermost = new ThreadLocal<>();

  private Pool(int device, Options options) {
    core = new Core(device, options);
    isOnHost = device < 0;
    Core.CLEANER.register(this, core::close);
  }

  public static Pool host(Options options) {
    return new Pool(-1, options);
  }

  public static Pool cuda(int device, Options options) {
    return new Pool((int) notNegative(device, "the device"), options);
  }

  /** The block ends with this thread's innermost scope, or when it is closed or unreachable. */
  public Block allocate(long size) {
    return allocate(size, 0);
  }

  /** For use on that CUstream. */
  public Block allocate(long size, long stream) {
    notNegative(size, "a block's size");
    Scope scope = Scope.firstOpen(innermost.get());
    long place = scope != null ? scope.handle : Native.NO_SCOPE;
    long handle = core.call(pool -> Native.allocate(pool, size, stream, place));
    return new Block(this, handle, size, scope);
  }

  public Scope scope(String name) {
    return new Scope(this, Objects.requireNonNull(name, "name"), false);
  }

  /** A scope whose end is the end of a step. */
  public Scope step() {
    return new Scope(this, "step", true);
  }

  /** Waits for a CUstream and forgets it. Call this before destroying one. */
  public void retireStream(long stream) {
    core.run(pool -> Native.retireStream(pool, stream));
  }

  /** Returns idle memory to the driver, and tells how much. */
  public long reclaim() {
    return core.call(pool -> Native.reclaim(pool, false));
  }

  /** Repeats a call that lacked memory after a reclaim, and again after a collection. */
  public <T> T retry(Supplier<T> call, Predicate<T> lackedMemory) {
    T result = call.get();
    for (boolean withGarbage : new boolean[] {false, true}) {
      if (!lackedMemory.test(result)) {
        break;
      }
      core.run(pool -> Native.reclaim(pool, withGarbage));
      result = call.get();
    }
    return result;
  }

  public Stats stats() {
    long[] fields = new long[15];
    core.run(pool -> Native.stats(pool, fields));
    return new Stats(fields);
  }

  /** Returns all memory, once the calls in progress have ended. */
  @Override
  public void close() {
    core.close();
  }

  private static long notNegative(long value, String what) {
    if (value < 0) {
      throw new IllegalArgumentException(what + " is negative: " + value);
    }
    return value;
  }
}
