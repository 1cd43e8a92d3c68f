// Decides when a process is suspect enough to be probed.
#pragma once

#include <span>

#include "control/focus.h"

namespace ebbline::control {

class Suspicion {
 public:
  // Judges the points since the last probe. Each probe waits for more steps than the one before,
  // so a job that leaks for a week has a few dozen. Where the guard collects, piles are known.
  bool wants_probe(std::span<const model::Point> points, const Focus& focus,
                   model::Microseconds last_probe, bool is_collected);

 private:
  std::int64_t least_steps_ = 0;
};

}  // namespace ebbline::control
