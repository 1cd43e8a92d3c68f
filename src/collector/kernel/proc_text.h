// Reads numbers from the kernel's text files, and paces the readings that are slow.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include "collector/descriptor.h"
#include "model/recording.h"
#include "wire/clock.h"

namespace ebbline::collector {

// The number after `label` at the start of a line, or 0.
inline std::int64_t field(const std::string& text, const std::string& label) {
  const std::size_t at = ("\n" + text).find("\n" + label);
  return at == std::string::npos ? 0 : std::strtoll(&text[at + label.size()], nullptr, 10);
}

// 0 for "max".
inline std::int64_t number_in(const std::string& path) { return field(read_text(path), ""); }

// Keeps a reading to a share of the time. Most processes end within moments, and get none.
class Pace {
 public:
  // `read` returns how many times its own cost to wait before the next reading.
  template <typename Read>
  void run(model::Microseconds age, Read read) {
    if (age < next_) return;
    // Not the clock's time: on a busy machine, one wait for a processor would stop all readings.
    const std::int64_t start = wire::processor_ns();
    const std::int64_t time_over_cost = read();
    // One reading that was slow by chance must not leave a long gap.
    const std::int64_t cost = wire::processor_ns() - start;
    cost_ = cost_ > 0 ? std::min(cost, cost_ * 3 / 2) : cost;
    next_ = age + (time_over_cost * cost_ / 1000);
  }

 private:
  model::Microseconds next_ = 20'000;
  std::int64_t cost_ = 0;
};

}  // namespace ebbline::collector
