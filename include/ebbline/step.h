/* Marks the steps of a job for ebbline. Header only: there is nothing to link. */
#ifndef EBBLINE_STEP_H
#define EBBLINE_STEP_H

#include "lookup.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */

/* Call at the same place in each step. It may be called from any thread, but not from a signal
 * handler. It does nothing when the job runs without `ebbline run`. */
static inline void ebbline_step(void) {
  static void* cache;
  void (*mark)(void);
  ebbline_look_up("ebbline_step", &cache, (void*)&mark);
  if (mark) mark();
}

/* NOLINTEND(modernize-*) */

#endif
