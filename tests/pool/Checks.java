import ebbline.Block;
import ebbline.Pool;
import ebbline.Scope;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** Usage: Checks CASE [on|off]. Prints what the test then judges. */
public class Checks {
  static final long MIB = 1 << 20;

  static void attempt(Runnable action) {
    try {
      action.run();
      System.out.println("done");
    } catch (RuntimeException | OutOfMemoryError error) {
      System.out.println(error.toString().lines().findFirst().orElseThrow());
    }
  }

  /** As DJL's manager: a result is listed with its first operand's owner, which keeps it alive. */
  record Array(Block block, List<Array> owner) {
    Array add(Pool pool, Array other) {
      Array result = new Array(pool.allocate(block.size()), owner);
      owner.add(result);
      return result;
    }
  }

  static void operands(boolean scoped) {
    try (Pool pool = Pool.host(new Pool.Options().hardLimit(64 * MIB))) {
      Array weights = new Array(pool.allocate(MIB), new ArrayList<>());
      for (int step = 0; step < 200; step++) {
        try (Scope scope = scoped ? pool.step() : null) {
          Array batch = new Array(pool.allocate(MIB), new ArrayList<>());
          weights.add(pool, batch);
          batch.add(pool, weights);
        }
      }
      System.out.println(pool.stats().used / MIB + " MiB used");
    }
  }

  static void garbage(boolean collects) {
    try (Pool pool = Pool.host(new Pool.Options().hardLimit(64 * MIB).collects(collects))) {
      for (int step = 0; step < 100; step++) {
        pool.allocate(8 * MIB).write(0, new float[] {step});
      }
    }
  }

  static void cleaner() throws InterruptedException {
    Pool pool = Pool.host(new Pool.Options().collects(false));
    pool.allocate(MIB);
    Thread forgetful =
        new Thread(
            () -> {
              pool.scope("never closed");
              pool.allocate(MIB);
            });
    forgetful.start();
    forgetful.join();
    while (pool.stats().used != 0) {
      System.gc();
      Thread.sleep(10);
    }
    System.out.println(pool.reclaim() / MIB + " MiB released");
  }

  static void misuse() {
    Pool pool = Pool.host(new Pool.Options());
    Block ended;
    try (Scope scope = pool.scope("short")) {
      ended = pool.allocate(8);
    }
    Block live = pool.allocate(8);
    attempt(() -> ended.write(0, new byte[8]));
    attempt(() -> live.write(1, new byte[8]));
    attempt(() -> pool.allocate(0));
    attempt(() -> pool.allocate(-1));
    attempt(live::free);
    attempt(live::free);
    attempt(() -> Pool.host(new Pool.Options().hardLimit(5)));
    System.out.println(pool.retry(() -> pool.stats().reserved, reserved -> reserved > 0));
    pool.close();
    pool.close();
    attempt(() -> pool.allocate(8));
  }

  /** The pool is closed while threads and the cleaner use it. */
  static void closing() throws InterruptedException {
    Pool pool = Pool.host(new Pool.Options().hardLimit(64 * MIB));
    AtomicLong turns = new AtomicLong();
    Runnable work =
        () -> {
          while (true) {
            try (Scope scope = pool.step()) {
              pool.allocate(MIB).keep().write(0, new byte[4096]);
              pool.allocate(100).write(0, new byte[100]);
            }
            turns.incrementAndGet();
          }
        };
    Runnable reported = () -> attempt(work);
    List<Thread> threads = List.of(new Thread(reported), new Thread(reported));
    threads.forEach(Thread::start);
    while (turns.get() < 1000 && threads.stream().allMatch(Thread::isAlive)) {
      Thread.sleep(1);
    }
    pool.close();
    for (Thread thread : threads) {
      thread.join();
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    boolean isOn = arguments.length > 1 && arguments[1].equals("on");
    switch (arguments[0]) {
      case "operands" -> attempt(() -> operands(isOn));
      case "garbage" -> attempt(() -> garbage(isOn));
      case "cleaner" -> cleaner();
      case "closing" -> closing();
      default -> misuse();
    }
  }
}
