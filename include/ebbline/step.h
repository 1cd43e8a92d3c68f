/* Marks the steps of a job for ebbline. Header only: there is nothing to link. */
#ifndef EBBLINE_STEP_H
#define EBBLINE_STEP_H

#include <dlfcn.h>
#include <string.h>

/* NOLINTBEGIN(modernize-*): this header is also C. */

/* Call at the same place in each step. It may be called from any thread, but not from a signal
 * handler. It does nothing when the job runs without `ebbline run`. */
static inline void ebbline_step(void) {
  static int looked_up;
  static void* agent_symbol;
  void* symbol;
  if (!__atomic_load_n(&looked_up, __ATOMIC_ACQUIRE)) {
    /* A null handle is RTLD_DEFAULT, which strict C hides. A weak symbol would not do: it is
     * bound to null at link time in an executable that is not position-independent. */
    symbol = dlsym(NULL, "ebbline_step");
    if (!symbol) (void)dlerror();
    __atomic_store_n(&agent_symbol, symbol, __ATOMIC_RELAXED);
    __atomic_store_n(&looked_up, 1, __ATOMIC_RELEASE);
  }
  symbol = __atomic_load_n(&agent_symbol, __ATOMIC_RELAXED);
  if (symbol) {
    void (*mark)(void);
    memcpy((void*)&mark, (const void*)&symbol, sizeof mark);
    mark();
  }
}

/* NOLINTEND(modernize-*) */

#endif
