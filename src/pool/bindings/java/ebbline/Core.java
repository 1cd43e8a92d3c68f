package ebbline;

import java.lang.ref.Cleaner;
import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * The native pool, and what cleans up after unreachable objects. It refers to no public object, so
 * those can all become unreachable.
 */
final class Core {
  static final Cleaner CLEANER = Cleaner.create();
  private static final long CLOSED = 1L << 62;

  private final long pool;
  // The calls in progress, and CLOSED. The last one out destroys the pool.
  private final AtomicLong calls = new AtomicLong();
  private final Set<Claim> claims = ConcurrentHashMap.newKeySet();

  /** Ends something native, once: when told to, or when its owner is unreachable. */
  final class Claim extends PhantomReference<Object> {
    private final Cleaner.Cleanable cleanable;

    Claim(Object owner, LongConsumer end) {
      super(owner, null);
      cleanable = CLEANER.register(owner, () -> finish(end));
      claims.add(this);
      Reference.reachabilityFence(owner);
    }

    void end() {
      cleanable.clean();
    }

    private void finish(LongConsumer end) {
      try {
        // Also once it is closed, for a request that is still waiting for this memory.
        if (calls.getAndUpdate(count -> count != CLOSED ? count + 1 : count) != CLOSED) {
          try {
            end.accept(pool);
          } finally {
            leave();
          }
        }
      } finally {
        claims.remove(this);
      }
    }
  }

  Core(int device, Pool.Options options) {
    pool =
        Native.create(
            device,
            options.name,
            options.softLimit,
            options.hardLimit,
            options.headroom,
            options.retention,
            options.idleSteps,
            options.collectionBudget,
            options.collects ? this::collect : null);
    if (pool == 0) {
      throw new OutOfMemoryError("no memory for a pool's own records");
    }
  }

  <T> T call(LongFunction<T> body) {
    if (calls.getAndUpdate(count -> count < CLOSED ? count + 1 : count) >= CLOSED) {
      throw new IllegalStateException("the pool is closed");
    }
    try {
      return body.apply(pool);
    } finally {
      leave();
    }
  }

  void run(LongConsumer body) {
    call(
        pool -> {
          body.accept(pool);
          return null;
        });
  }

  void close() {
    if (calls.getAndUpdate(count -> count | CLOSED) == 0) {
      Native.destroy(pool);
    }
  }

  private void leave() {
    if (calls.decrementAndGet() == CLOSED) {
      Native.destroy(pool);
    }
  }

  // Java cannot ask for a young collection, so that rung first takes what earlier ones found.
  private void collect(int depth) {
    if (depth == Native.FULL || !sweep()) {
      System.gc();
      sweep();
    }
  }

  // The cleaner's thread would get to these too, but only after the request has failed.
  private boolean sweep() {
    boolean found = false;
    for (Claim claim : claims) {
      if (claim.refersTo(null)) {
        found = true;
        claim.end();
        // The cleaner's thread may be in the middle of this one.
        while (claims.contains(claim)) {
          Thread.yield();
        }
      }
    }
    return found;
  }
}
