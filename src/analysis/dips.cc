#include "analysis/dips.h"

#include <algorithm>
#include <cmath>

namespace ebbline::analysis {
namespace {

constexpr std::size_t kFewestLeft = 12;
constexpr std::size_t kNeighbours = 6;
// Shares of the whole rise. A deeper fall may be the true floor, under a passing buffer that grows.
constexpr double kShallowest = 1.0 / 100;
constexpr double kDeepest = 1.0 / 3;
// The readings on both sides are of one phase if they differ by this share of the depth.
constexpr double kFlankTolerance = 1.0 / 3;

// How much each point would have risen from the first, had all steps been like those around them.
Series usual_rise(Steps steps, const Series& values) {
  const std::size_t count = values.size();
  Series rise(count);
  for (std::size_t index = 1; index < count; ++index) {
    Series slopes;
    for (std::size_t near = index > kNeighbours ? index - kNeighbours : 1;
         near < std::min(index + kNeighbours + 1, count); ++near) {
      slopes.push_back((values[near] - values[near - 1]) / (steps[near] - steps[near - 1]));
    }
    rise[index] = rise[index - 1] + (median(std::move(slopes)) * (steps[index] - steps[index - 1]));
  }
  return rise;
}

}  // namespace

std::vector<bool> find_dips(Steps steps, const Series& values) {
  const std::size_t count = values.size();
  std::vector<bool> none(count);
  if (count <= kFewestLeft) return none;
  const Series rise = usual_rise(steps, values);
  if (rise.back() <= 0) return none;
  const auto below = [&](std::size_t usual, std::size_t index) {
    return (rise[index] - rise[usual]) - (values[index] - values[usual]);
  };
  std::vector<bool> dips(count);
  std::size_t left = count;
  for (std::size_t usual = 0; usual + 1 < count; ++usual) {
    if (values[usual] - values[usual + 1] < kShallowest * rise.back()) continue;
    double depth = 0;
    std::size_t end = usual + 1;
    for (; end < count && below(usual, end) > kFlankTolerance * depth; ++end)
      depth = std::max(depth, below(usual, end));
    const std::size_t length = end - usual - 1;
    const bool is_brief = end < count
                              ? -below(usual, end) <= kFlankTolerance * depth && length <= count / 4
                              : length <= count / 8;
    // One fall of another kind shows a saw, or noise.
    if (!is_brief || depth > kDeepest * rise.back()) return none;
    for (; usual + 1 < end; ++usual, --left) dips[usual + 1] = true;
  }
  // Where most readings are that low, they are the usual ones.
  return left >= std::max(kFewestLeft, count / 2) ? dips : none;
}

}  // namespace ebbline::analysis
