// The clocks that agent and collector both read.
#pragma once

#include <cstdint>
#include <ctime>

namespace ebbline::wire {

inline constexpr std::int64_t kMillisecond = 1'000'000;
inline constexpr std::int64_t kSecond = 1'000'000'000;

inline std::int64_t read_clock_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}

inline std::int64_t now_ns() { return read_clock_ns(CLOCK_MONOTONIC); }

// The calling thread's. It takes a system call.
inline std::int64_t processor_ns() { return read_clock_ns(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace ebbline::wire
