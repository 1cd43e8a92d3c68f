#include "agent/guard/gate.h"

#include <algorithm>
#include <utility>

#include "agent/guard/callers.h"
#include "agent/session.h"
#include "agent/support.h"

namespace ebbline::agent::guard {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr int kMostAttempts = 2000;

// A driver starts to spill a little before the device is full.
std::int64_t margin_of(const wire::Device& device) {
  return std::clamp(device.capacity / 20, 64 * kMiB, 512 * kMiB);
}

// NVML's figure for this process, which the collector has put in the segment.
std::optional<std::int64_t> unseen_by_nvml(const wire::Device& device) {
  for (Account account = 0;
       account < wire::kAgentAccounts && g_segment->accounts[account].open.load(); ++account) {
    const wire::AccountInfo& info = info_of(account);
    const wire::Tally& tally = g_segment->tally(wire::used_class(account));
    if (info.role == wire::Role::kRemainder && info.device.memory == device.memory &&
        info.device.index == device.index && tally.blocks.load() != 0) {
      return std::max<std::int64_t>(tally.bytes.load(), 0);
    }
  }
  return std::nullopt;
}

// The state of one device under the run's settings.
class Room {
 public:
  Room(Account account, const Place& place, std::optional<std::int64_t> really_free)
      : device_(info_of(account).device), place_(place), really_free_(really_free) {
    const auto unseen = unseen_by_nvml(device_);
    place.share->unseen.store(unseen.value_or(0));
    const Totals totals = totals_on(place.device);
    limit_ = fix_limit(totals);
    g_segment->limits[account].store(settings().has_limit() ? limit_ : 0);
    // A device-wide figure may be another job's, so no more of it counts than contexts could take.
    if (!unseen && really_free && !settings().limit_is_auto) {
      least_unseen_ = std::clamp<std::int64_t>(
          device_.capacity - *really_free - totals.held - totals.pending, 0,
          std::min(limit_ / 4, std::max<std::int64_t>(totals.processes, 1) << 30));
    }
  }

  [[nodiscard]] std::int64_t limit() const { return limit_; }
  [[nodiscard]] std::int64_t headroom() const {
    return settings().headroom < limit_ ? settings().headroom : limit_ / 2;
  }

  struct Left {
    std::int64_t now;
    std::int64_t after_pending;
  };
  [[nodiscard]] Left left() const {
    const Totals totals = totals_on(place_.device);
    std::int64_t left = limit_ - totals.held - std::max(totals.unseen, least_unseen_);
    std::int64_t after_pending = left - totals.pending;
    if (really_free_) {
      const std::int64_t real = *really_free_ - (settings().limit_is_auto ? margin_of(device_) : 0);
      left = std::min(left, real);
      after_pending = std::min(after_pending, real - place_.share->pending.load());
    }
    return {.now = left, .after_pending = after_pending};
  }

 private:
  static const wire::GuardSettings& settings() { return g_board->settings; }

  // The first process to use a device fixes its limit for all.
  [[nodiscard]] std::int64_t fix_limit(const Totals& totals) const {
    std::atomic<std::int64_t>& shared = g_board->devices[place_.device].limit;
    std::int64_t fixed = shared.load();
    if (fixed > 0) return fixed;
    const std::int64_t capacity = device_.capacity > 0 ? device_.capacity : INT64_MAX / 2;
    std::int64_t limit = settings().limit > 0 ? std::min(settings().limit, capacity) : capacity;
    if (settings().limit_share > 0)
      limit = static_cast<std::int64_t>(settings().limit_share * static_cast<double>(capacity));
    // Where the driver tells what is free, left() asks it each time, since other jobs come and go.
    if (settings().limit_is_auto) {
      if (device_.in_host_ram && !really_free_)
        limit = std::min(limit, settings().free_on_host + totals.held);
      limit -= margin_of(device_);
    }
    limit = std::max<std::int64_t>(limit, 1);
    return shared.compare_exchange_strong(fixed, limit) ? limit : fixed;
  }

  const wire::Device& device_;
  Place place_;
  std::optional<std::int64_t> really_free_;
  std::int64_t limit_ = 0;
  std::int64_t least_unseen_ = 0;
};

}  // namespace

// Each racer first announces its bytes and then reads everyone's, all sequentially consistent. So
// of two that do not both fit, at least one sees the other. If both do, both step back and retry.
Gate::Verdict Gate::judge(const Place& place) {
  const Room room(account_, place,
                  driver_.free_bytes != nullptr ? driver_.free_bytes(account_) : std::nullopt);
  std::optional<bool> is_outsider;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    place.share->pending.fetch_add(bytes_);
    const Room::Left left = room.left();
    const bool needs_headroom = left.after_pending < room.headroom();
    if (needs_headroom && room.headroom() > 0 && !is_outsider) is_outsider = is_outsider_calling();
    const std::int64_t kept = is_outsider.value_or(false) ? 0 : room.headroom();
    if (left.after_pending >= kept) {
      held_in_ = place.share;
      if (needs_headroom) g_segment->guard.headroom_grants.fetch_add(1);
      note_room(left.after_pending - kept, room.limit());
      return Verdict::kAdmitted;
    }
    place.share->pending.fetch_sub(bytes_);
    if (left.now - bytes_ < kept)
      return left.now >= bytes_ ? Verdict::kInHeadroom : Verdict::kOverLimit;
    if (attempt % 64 == 63) sweep_members();
    sleep_for(static_cast<std::int64_t>(next_random() % 500'000));
  }
  return Verdict::kOverLimit;
}

bool Gate::admit() {
  const auto place = held_in_ == nullptr && bytes_ > 0 ? place_of(account_) : std::nullopt;
  // The driver has its own answer for a size that no device could have.
  if (!place || bytes_ > INT64_MAX / 1024) return true;
  const KeepErrno keep_errno;
  verdict_ = judge(*place);
  if (verdict_ == Verdict::kAdmitted) return true;
  sweep_members();
  if (driver_.trim != nullptr) driver_.trim();
  verdict_ = judge(*place);
  return verdict_ == Verdict::kAdmitted;
}

bool Gate::has_overrun() {
  const auto place = place_of(account_);
  if (!place) return false;
  if (held_in_ != nullptr) std::exchange(held_in_, nullptr)->pending.fetch_sub(bytes_);
  const Room room(account_, *place, driver_.free_bytes(account_));
  const std::int64_t left = room.left().now;
  if (left >= room.headroom() || (left >= 0 && is_outsider_calling())) return false;
  verdict_ = left >= 0 ? Verdict::kInHeadroom : Verdict::kOverLimit;
  count_refusal();
  return true;
}

void Gate::count_refusal() const {
  g_segment->guard.refusals.fetch_add(1);
  if (verdict_ == Verdict::kInHeadroom) g_segment->guard.headroom_refusals.fetch_add(1);
}

std::optional<Allowed> allowed_on(Account account, std::optional<std::int64_t> really_free) {
  const auto place = place_of(account);
  if (!place) return std::nullopt;
  sweep_members();
  const Room room(account, *place, really_free);
  const std::int64_t kept = room.headroom() > 0 && !is_outsider_calling() ? room.headroom() : 0;
  return Allowed{.total = room.limit() - kept,
                 .free = std::max<std::int64_t>(room.left().now - kept, 0)};
}

}  // namespace ebbline::agent::guard
