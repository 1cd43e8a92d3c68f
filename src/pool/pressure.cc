#include "pool/pressure.h"

#include <algorithm>

#include "pool/error.h"

namespace ebbline::pool {
namespace {

constexpr double kDefaultBudget = 0.05;
constexpr double kLongestPause = 24 * 3600;
// Less than this is not worth a collection, unless a limit is near.
constexpr std::uint64_t kLeastGarbage = 64 * kMiB;

std::uint64_t or_unlimited(std::uint64_t limit) { return limit != 0 ? limit : kUnlimited; }

}  // namespace

Pressure::Pressure(const ebbline_pool_options& options, const Traits& traits)
    : soft_limit_(or_unlimited(options.soft_limit)),
      hard_limit_(or_unlimited(options.hard_limit)),
      headroom_(options.headroom),
      oversubscribes_((options.flags & EBBLINE_POOL_OVERSUBSCRIBE) != 0),
      budget_(options.collection_budget != 0 ? options.collection_budget : kDefaultBudget) {
  require(options.soft_limit <= hard_limit_, "the soft limit is above the hard limit");
  require(budget_ <= 1, "the collection budget is a share of the time, so at most 1");
  require(headroom_ == 0 || !oversubscribes_, "a pool that oversubscribes cannot leave headroom");
  if (hard_limit_ < traits.page_size) {
    fail(EBBLINE_POOL_INVALID_ARGUMENT, "the hard limit of %s is less than one page of %s",
         size_text(hard_limit_).c_str(), size_text(traits.page_size).c_str());
  }
}

void Pressure::measure(Backend& backend, std::uint64_t reserved) {
  if (oversubscribes_) return;
  capacity_ = backend.capacity();
  std::uint64_t reachable = capacity_.total;
  if (capacity_.available)
    reachable = std::min(reachable, reserved + std::min(*capacity_.available, kLargestSize));
  device_ceiling_ = reachable - std::min(headroom_, reachable);
}

std::uint64_t Pressure::ceiling() const { return std::min(hard_limit_, device_ceiling_); }

std::uint64_t Pressure::easy_ceiling() const {
  return std::min(ceiling(), std::max(soft_limit_, tolerated_));
}

void Pressure::tolerate(std::uint64_t reserved) { tolerated_ = reserved + (reserved / 8); }

bool Pressure::wants_early_collection(std::uint64_t demand) const {
  const bool is_near_limit = demand >= easy_ceiling() / 4 * 3;
  const bool has_doubled = demand >= (2 * used_after_collection_) + kLeastGarbage;
  return budget_ > 0 && (is_near_limit || has_doubled) && Clock::now() >= next_early_;
}

void Pressure::collected(Clock::time_point start, Clock::time_point end, std::uint64_t used) {
  used_after_collection_ = used;
  if (budget_ <= 0) return;
  using Seconds = std::chrono::duration<double>;
  const Seconds period(std::min(Seconds(end - start).count() / budget_, kLongestPause));
  next_early_ = std::max(next_early_, start + std::chrono::duration_cast<Clock::duration>(period));
}

}  // namespace ebbline::pool
