// The guard's collections and trims may take one second, and a twentieth of the process's life.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/session.h"
#include "wire/clock.h"

namespace ebbline::agent::guard {

inline constexpr std::int64_t kTimeOverCost = 20;

// Of the time spent, the waits for a processor.
inline constinit std::atomic<std::int64_t> g_excused_ns{};

inline void spend(wire::Relief relief, std::int64_t ns, std::int64_t freed) {
  wire::GuardCounts::Action& action = g_segment->guard.actions[static_cast<unsigned>(relief)];
  action.count.fetch_add(1);
  action.ns.fetch_add(ns);
  action.bytes.fetch_add(freed > 0 ? freed : 0);
}

// None can be cut short, so there must be time for one more of each kind.
inline bool has_time_to_spend(std::int64_t now) {
  std::int64_t spent = -g_excused_ns.load();
  for (const wire::GuardCounts::Action& action : g_segment->guard.actions) {
    if (const std::int64_t count = action.count.load())
      spent += action.ns.load() / count * (count + 1);
  }
  return spent < wire::kSecond + ((now - g_segment->start_ns) / kTimeOverCost);
}

}  // namespace ebbline::agent::guard
