/* Finds a function of ebbline's agent, for the other headers here. */
#ifndef EBBLINE_LOOKUP_H
#define EBBLINE_LOOKUP_H

#include <dlfcn.h>
#include <string.h>

/* NOLINTBEGIN(modernize-*): this header is also C. */

/* Sets the function pointer at `function`, to null without ebbline. `cache` starts as null, and
 * points to itself once the function is known to be absent. */
static inline void ebbline_look_up(const char* name, void** cache, void* function) {
  void* symbol = __atomic_load_n(cache, __ATOMIC_RELAXED);
  if (!symbol) {
    /* A null handle is RTLD_DEFAULT, which strict C hides. A weak symbol would not do: it is
     * bound to null at link time in an executable that is not position-independent. */
    symbol = dlsym(NULL, name);
    if (!symbol) {
      (void)dlerror();
      symbol = (void*)cache;
    }
    __atomic_store_n(cache, symbol, __ATOMIC_RELAXED);
  }
  if (symbol == (void*)cache) symbol = NULL;
  memcpy(function, (const void*)&symbol, sizeof symbol);
}

/* NOLINTEND(modernize-*) */

#endif
