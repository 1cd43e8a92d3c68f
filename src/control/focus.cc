#include "control/focus.h"

#include <algorithm>

namespace ebbline::control {
namespace {

constexpr int kStacksPerSecond = 1200;
// Bytes between windows. Less than this is a block or two that happened to be live.
constexpr std::int64_t kLeastRise = 128;
constexpr std::size_t kWindows = 3;

using Bytes = std::array<std::int64_t, model::kSizeClasses>;
using Rising = std::array<bool, model::kSizeClasses>;

// Marks each class whose floor rose from each window to the next, over the last `span` points.
// Levels are counted back from the newest point, since only their differences matter.
void mark_rising(std::span<const model::Point> points, std::size_t span, Rising& rising) {
  const std::size_t width = std::min(span, points.size()) / kWindows;
  if (width == 0) return;
  Bytes level{};
  std::array<Bytes, kWindows> floors{};
  auto point = points.rbegin();
  for (Bytes& floor : floors) {
    floor = level;
    for (std::size_t i = 0; i < width; ++i, ++point) {
      for (const auto [gauge, amount] : point->changes) {
        if (gauge >= model::kSizeClasses) break;
        level[gauge] -= amount;
        // The last change leads to the first point of the next window.
        if (i + 1 < width) floor[gauge] = std::min(floor[gauge], level[gauge]);
      }
    }
  }
  for (std::size_t size_class = 0; size_class < rising.size(); ++size_class) {
    rising[size_class] |= floors[0][size_class] >= floors[1][size_class] + kLeastRise &&
                          floors[1][size_class] >= floors[2][size_class] + kLeastRise;
  }
}

}  // namespace

Focus choose_focus(std::span<const model::Point> points) {
  // The short span catches a quick start. The long ones catch growth that comes once an epoch.
  Rising rising{};
  for (const std::size_t span : {std::size_t{12}, std::size_t{96}, points.size() * 9 / 10}) {
    mark_rising(points, span, rising);
  }
  const auto count = static_cast<int>(std::ranges::count(rising, true));
  Focus focus{};
  for (std::size_t size_class = 0; size_class < focus.size(); ++size_class) {
    if (rising[size_class])
      focus[size_class] = static_cast<std::uint16_t>(kStacksPerSecond / count);
  }
  return focus;
}

}  // namespace ebbline::control
