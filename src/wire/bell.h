// Wakes the agent's sleeping thread, from a hook or from the collector.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

#include "wire/clock.h"

namespace ebbline::wire {

class Bell {
 public:
  [[nodiscard]] std::uint32_t rings() const { return rings_.load(); }

  void ring() {
    rings_.fetch_add(1);
    syscall(SYS_futex, &rings_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }

  // Returns at once if it has rung since rings() gave `heard`. A timeout of 0 is none.
  void wait(std::uint32_t heard, std::int64_t timeout_ns) {
    const timespec timeout{.tv_sec = timeout_ns / kSecond, .tv_nsec = timeout_ns % kSecond};
    syscall(SYS_futex, &rings_, FUTEX_WAIT, heard, timeout_ns > 0 ? &timeout : nullptr, nullptr, 0);
  }

 private:
  std::atomic<std::uint32_t> rings_;
};

}  // namespace ebbline::wire
