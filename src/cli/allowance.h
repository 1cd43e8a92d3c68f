// Bounds what reading recordings may take, whatever they hold. Real ones need a small part of it.
#pragma once

#include <ctime>
#include <string>
#include <vector>

namespace ebbline::cli {

// For the rest of the process. Past it, allocations throw.
void limit_memory_for(const std::vector<std::string>& paths);

// While it lives, the process ends with an error if this thread takes too much processor time.
class TimeAllowance {
 public:
  explicit TimeAllowance(const std::string& path);
  TimeAllowance(const TimeAllowance&) = delete;
  TimeAllowance& operator=(const TimeAllowance&) = delete;
  ~TimeAllowance();

 private:
  std::string complaint_;
  timer_t timer_{};
  bool is_armed_ = false;
};

}  // namespace ebbline::cli
