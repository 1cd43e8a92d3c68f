// Tells from the room that is left in one memory whether it is about to run out.
#pragma once

#include <cstdint>
#include <vector>

#include "model/recording.h"

namespace ebbline::control {

class Outlook {
 public:
  // Give it only the time in which the job takes steps: its set-up fills memory on purpose.
  void observe(model::Microseconds time, std::int64_t room);

  [[nodiscard]] bool runs_out_soon(std::int64_t limit) const;

 private:
  struct Stretch {
    model::Microseconds start;
    std::int64_t most;
    std::int64_t least;
  };

  std::vector<Stretch> stretches_;
  model::Microseconds length_ = 1;
};

}  // namespace ebbline::control
