// The clock that agent and collector both read.
#pragma once

#include <cstdint>
#include <ctime>

namespace ebbline::wire {

inline constexpr std::int64_t kMillisecond = 1'000'000;
inline constexpr std::int64_t kSecond = 1'000'000'000;

inline std::int64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}

}  // namespace ebbline::wire
