// How much more the pool may take, and when it asks for a collection before it must.
#pragma once

#include <chrono>
#include <cstdint>

#include "ebbline/pool.h"
#include "pool/backend.h"

namespace ebbline::pool {

class Pressure {
 public:
  using Clock = std::chrono::steady_clock;

  Pressure(const ebbline_pool_options& options, const Traits& traits);

  std::uint64_t soft_limit() const { return soft_limit_; }
  std::uint64_t hard_limit() const { return hard_limit_; }
  std::uint64_t headroom() const { return headroom_; }
  const Capacity& capacity() const { return capacity_; }

  // Others take and return memory, so this comes before each growth.
  void measure(Backend& backend, std::uint64_t reserved);
  // The most that may be reserved, ever and without the ladder.
  std::uint64_t ceiling() const;
  std::uint64_t easy_ceiling() const;

  // The ladder could not keep the pool under its soft limit. It is not climbed again until the pool
  // is an eighth larger, or else each growth would cost a full collection.
  void tolerate(std::uint64_t reserved);
  // A step stayed under the soft limit.
  void stop_tolerating() { tolerated_ = 0; }

  bool wants_early_collection(std::uint64_t demand) const;
  void collected(Clock::time_point start, Clock::time_point end, std::uint64_t used);

 private:
  std::uint64_t soft_limit_;
  std::uint64_t hard_limit_;
  std::uint64_t headroom_;
  bool oversubscribes_;
  double budget_;

  Capacity capacity_;
  std::uint64_t device_ceiling_ = kUnlimited;
  std::uint64_t tolerated_ = 0;
  std::uint64_t used_after_collection_ = 0;
  Clock::time_point next_early_;
};

}  // namespace ebbline::pool
