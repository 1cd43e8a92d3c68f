package ebbline;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** What its thread allocates while it is the innermost ends with it, unless that is kept. */
public final class Scope implements AutoCloseable {
  final long handle;
  // Ended with the scope, so that none is left for the collector to find.
  final Set<Core.Claim> members = ConcurrentHashMap.newKeySet();
  private final Pool pool;
  private final Scope outer;
  private final Core.Claim claim;
  private volatile boolean isOpen = true;

  Scope(Pool pool, String name, boolean isStep) {
    long opened = pool.core.call(core -> Native.openScope(core, name, isStep));
    this.pool = pool;
    handle = opened;
    claim = pool.core.new Claim(this, core -> Native.closeScope(core, opened));
    outer = firstOpen(pool.innermost.get());
    pool.innermost.set(this);
  }

  /** Scopes may be closed out of order, and by other threads. */
  static Scope firstOpen(Scope scope) {
    while (scope != null && !scope.isOpen) {
      scope = scope.outer;
    }
    return scope;
  }

  @Override
  public void close() {
    isOpen = false;
    Scope current = firstOpen(pool.innermost.get());
    if (current == null) {
      pool.innermost.remove();
    } else {
      pool.innermost.set(current);
    }
    members.forEach(Core.Claim::end);
    members.clear();
    claim.end();
  }
}
