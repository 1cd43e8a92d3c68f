// java -cp PREFIX/share/ebbline/ebbline-pool.jar \
//   -Djava.library.path=PREFIX/lib/ebbline Training.java
import ebbline.Block;
import ebbline.Pool;
import ebbline.Scope;

public class Training {
  static Block add(Pool pool, Block left, Block right) {
    float[] sum = new float[(int) left.size() / Float.BYTES];
    float[] other = new float[sum.length];
    left.read(0, sum);
    right.read(0, other);
    for (int index = 0; index < sum.length; index++) {
      sum[index] += other[index];
    }
    Block result = pool.allocate(left.size());
    result.write(0, sum);
    return result;
  }

  static Block ones(Pool pool) {
    float[] values = new float[1024];
    java.util.Arrays.fill(values, 1);
    Block block = pool.allocate(values.length * Float.BYTES);
    block.write(0, values);
    return block;
  }

  public static void main(String[] arguments) {
    try (Pool pool = Pool.host(new Pool.Options().hardLimit(64 << 20))) {
      Block weights = ones(pool);
      for (int step = 0; step < 1000; step++) {
        try (Scope scope = pool.step()) {
          // Both results end with the step, whichever operand came first, unless they are kept.
          Block updated = add(pool, weights, ones(pool)).keep();
          add(pool, ones(pool), weights);
          weights.close();
          weights = updated;
        }
      }
      float[] first = new float[1];
      weights.read(0, first);
      System.out.println("weight " + first[0] + ", live blocks: " + pool.stats().blocks);
    }
  }
}
