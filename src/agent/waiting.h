// Time in which a thread waits for a processor is not charged to a budget of ours. Otherwise a busy
// machine would get fewer answers, and more garbage.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "agent/support.h"
#include "wire/clock.h"

namespace ebbline::agent {

// For use on one thread.
class Waiting {
 public:
  // Since the call before, or since this was made. 0 where the kernel does not say.
  std::int64_t since_last() {
    const std::int64_t total = total_ns();
    const std::int64_t earlier = std::exchange(total_ns_, total);
    return earlier < 0 ? 0 : std::max<std::int64_t>(total - earlier, 0);
  }

 private:
  static std::int64_t total_ns() {
    const KeepErrno keep_errno;
    std::array<char, 128> text{};
    char* rest = text.data();
    if (!read_file("/proc/thread-self/schedstat", text)) return -1;
    std::strtoll(rest, &rest, 10);
    return std::strtoll(rest, nullptr, 10);
  }

  std::int64_t total_ns_ = total_ns();
};

// What a brief call costs its thread. It opens no file, so any hook may use it. A call that slept
// is charged the clock's time, since it may have held the job up on a lock or in a driver.
class CallCost {
 public:
  [[nodiscard]] std::int64_t ns() const {
    const std::int64_t used = wire::processor_ns() - processor_ns_;
    return sleeps() == sleeps_ ? used : wire::now_ns() - start_ns_;
  }

 private:
  static long sleeps() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  }

  long sleeps_ = sleeps();
  std::int64_t start_ns_ = wire::now_ns();
  std::int64_t processor_ns_ = wire::processor_ns();
};

}  // namespace ebbline::agent
