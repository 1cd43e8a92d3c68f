#include "collector/timeline_builder.h"

#include <algorithm>
#include <numeric>

namespace ebbline::collector {
namespace {

using model::Change;
using model::Point;

// A point may span 1/density of the whole run, but only this many times that share of its age.
constexpr std::int64_t kAgeShare = 8;
constexpr std::int64_t kLowestDensity = 32;
constexpr std::size_t kMostChanges = 150'000;
constexpr std::size_t kPointsBetweenCompactions = 64;

std::vector<Change> add(const std::vector<Change>& left, const std::vector<Change>& right) {
  std::vector<Change> sum;
  auto a = left.begin();
  auto b = right.begin();
  while (a != left.end() || b != right.end()) {
    if (b == right.end() || (a != left.end() && a->gauge < b->gauge)) {
      sum.push_back(*a++);
    } else if (a == left.end() || b->gauge < a->gauge) {
      sum.push_back(*b++);
    } else {
      const Change both{.gauge = a->gauge, .amount = a->amount + b->amount};
      if (both.amount != 0) sum.push_back(both);
      ++a;
      ++b;
    }
  }
  return sum;
}

}  // namespace

void TimelineBuilder::absorb(std::span<const Change> changes) {
  for (const auto [gauge, amount] : changes) {
    const auto entry = since_floor_.try_emplace(gauge, 0).first;
    entry->second += amount;
    if (entry->second == 0) since_floor_.erase(entry);
  }
}

void TimelineBuilder::observe(std::int64_t step, model::Microseconds time, std::int64_t live) {
  if (open_ && step > open_->step) close_step();
  if (!open_) {
    if (!points_.empty() && step <= points_.back().last_step) return;
    open_ = {.first_step = step,
             .last_step = step,
             .step = step,
             .time = time,
             .live = live,
             .highest = live,
             .changes = {}};
  } else if (live >= open_->live) {
    open_->highest = std::max(open_->highest, live);
    return;
  }
  std::vector<Change> changes;
  changes.reserve(since_floor_.size());
  for (const auto& [gauge, amount] : since_floor_) changes.push_back({gauge, amount});
  std::ranges::sort(changes, {}, &Change::gauge);
  since_floor_.clear();
  open_->changes = add(open_->changes, changes);
  open_->time = time;
  open_->live = live;
}

void TimelineBuilder::close_step() {
  if (!open_) return;
  points_.push_back(std::move(*open_));
  saved_.push_back(false);
  open_.reset();
  if (points_.size() >= compact_at_) compact();
}

// The first and the newest point are never merged: the first holds the baseline, and the changes
// of a dropped point move into the one after it.
void TimelineBuilder::compact() {
  const std::int64_t newest = points_.back().last_step;
  const std::int64_t span = newest - points_.front().first_step;
  std::size_t kept = 0;
  for (std::size_t next = 1; next < points_.size(); ++next) {
    Point& older = points_[kept];
    Point& newer = points_[next];
    const std::int64_t widest = std::min(span, kAgeShare * (newest - newer.last_step)) / density_;
    if (kept == 0 || newer.last_step - older.first_step >= widest) {
      if (++kept != next) points_[kept] = std::move(newer);
      saved_[kept] = saved_[next];
      continue;
    }
    if (newer.live < older.live) {
      older.changes = add(older.changes, newer.changes);
      older.step = newer.step;
      older.time = newer.time;
      older.live = newer.live;
    } else {
      points_[next + 1].changes = add(newer.changes, points_[next + 1].changes);
      saved_[next + 1] = false;
    }
    older.last_step = newer.last_step;
    older.highest = std::max(older.highest, newer.highest);
    saved_[kept] = false;
  }
  points_.resize(kept + 1);
  saved_.resize(kept + 1);
  compact_at_ = points_.size() + kPointsBetweenCompactions;
  const std::size_t changes =
      std::transform_reduce(points_.begin(), points_.end(), std::size_t{0}, std::plus(),
                            [](const Point& point) { return point.changes.size(); });
  if (changes > kMostChanges) density_ = std::max(density_ / 2, kLowestDensity);
}

}  // namespace ebbline::collector
