// Probes may take one second, and a hundredth of the process's life.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/session.h"
#include "wire/clock.h"

namespace ebbline::agent {

inline constinit std::atomic<std::int64_t> g_probe_time_spent{};

inline std::int64_t probe_time_left() {
  return wire::kSecond + ((wire::now_ns() - g_segment->start_ns) / 100) - g_probe_time_spent.load();
}

inline void spend_probe_time(std::int64_t ns) { g_probe_time_spent.fetch_add(ns); }

}  // namespace ebbline::agent
