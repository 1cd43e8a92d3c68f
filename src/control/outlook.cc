#include "control/outlook.h"

#include <algorithm>
#include <array>
#include <span>

namespace ebbline::control {
namespace {

constexpr std::size_t kMostStretches = 1024;
constexpr std::size_t kWindows = 4;
constexpr std::size_t kShortestWindow = 2;
// Time for a checkpoint. It counts only in the last quarter of the memory, since much growth stops.
constexpr double kWarningSeconds = 120;
constexpr double kLastSeconds = 0.5;

}  // namespace

void Outlook::observe(model::Microseconds time, std::int64_t room) {
  if (!stretches_.empty() && time - stretches_.back().start < length_) {
    Stretch& last = stretches_.back();
    last = {.start = last.start,
            .most = std::max(last.most, room),
            .least = std::min(last.least, room)};
    return;
  }
  stretches_.push_back({.start = time, .most = room, .least = room});
  if (stretches_.size() < kMostStretches) return;
  length_ = 2 * (time - stretches_[0].start) / static_cast<std::int64_t>(kMostStretches);
  for (std::size_t index = 0; index < kMostStretches / 2; ++index) {
    const Stretch one = stretches_[2 * index];
    const Stretch next = stretches_[(2 * index) + 1];
    stretches_[index] = {.start = one.start,
                         .most = std::max(one.most, next.most),
                         .least = std::min(one.least, next.least)};
  }
  stretches_.resize(kMostStretches / 2);
}

// The most room must shrink from each window to the next, at a pace that does not die away. Short
// windows catch growth that began late, if nothing earlier ever came as low.
bool Outlook::runs_out_soon(std::int64_t limit) const {
  for (std::size_t size = stretches_.size() / kWindows; size >= kShortestWindow; size /= 2) {
    const auto recent = std::span(stretches_).last(size * kWindows);
    const auto earlier = std::span(stretches_).first(stretches_.size() - size);
    std::array<std::int64_t, kWindows> most{};
    for (std::size_t window = 0; window < kWindows; ++window)
      most.at(window) =
          std::ranges::max(recent.subspan(window * size, size), {}, &Stretch::most).most;
    const std::int64_t fall = most.front() - most.back();
    const auto is_slack = [&](std::int64_t one, std::int64_t next) {
      return one - next < fall / 8;
    };
    const std::int64_t room = std::ranges::min(recent.last(size), {}, &Stretch::least).least;
    if (fall < limit / 200 || std::ranges::adjacent_find(most, is_slack) != most.end() ||
        room >= std::ranges::min(earlier, {}, &Stretch::least).least) {
      continue;
    }
    const double seconds =
        static_cast<double>(recent[size * (kWindows - 1)].start - recent[0].start) / model::kSecond;
    const double left = static_cast<double>(room) * seconds / static_cast<double>(fall);
    if (left <= (room <= limit / 4 ? kWarningSeconds : kLastSeconds) && room <= limit / 2)
      return true;
  }
  return false;
}

}  // namespace ebbline::control
