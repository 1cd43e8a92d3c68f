#include "analysis/stairs.h"

#include <algorithm>

namespace ebbline::analysis {
namespace {

// The part of the run, from its end, that sets the scale of a jump.
constexpr double kRecentShare = 0.6;

// Each is a run of points over which the floor rises at more than twice its recent rate.
std::vector<Span> find_jumps(const Floor& floor, std::size_t recent) {
  const double steep = 2 * floor.rate({recent, floor.last()});
  std::vector<Span> jumps;
  for (std::size_t index = 0; index < floor.last(); ++index) {
    if (floor.rate({index, index + 1}) <= steep) continue;
    if (jumps.empty() || jumps.back().last != index) jumps.push_back({index, index});
    jumps.back().last = index + 1;
  }
  return jumps;
}

bool within(double value, double other, double factor) {
  return value <= factor * other && other <= factor * value;
}

// A jump pays for the steps up to the next one. That rate is the same all along, whether the
// jumps are equal and evenly spaced or both they and their distances double.
std::optional<Growth> follow_pattern(const Floor& floor, const std::vector<Span>& jumps) {
  if (jumps.size() < 3) return std::nullopt;
  const std::size_t newest = jumps.size() - 1;
  const auto rate_after = [&](std::size_t jump) {
    return floor.rate({jumps[jump].first, jumps[jump + 1].first});
  };
  std::size_t oldest = newest - 1;
  Series rates{rate_after(oldest)};
  while (oldest > 0 && within(rate_after(oldest - 1), rates.back(), 1.6)) {
    rates.push_back(rate_after(--oldest));
  }
  // The first jump often carries some warm-up.
  const bool first_is_odd = rates.size() > 2 && !within(rates.back(), rates[rates.size() - 2], 1.1);
  if (first_is_odd) rates.pop_back();

  const Span whole{jumps[oldest].first, floor.last()};
  const double size = floor.rise(jumps[newest]);
  const double size_before = floor.rise(jumps[newest - 1]);
  const double next_due = floor.length({jumps[newest - 1].first, jumps[newest].first}) *
                          std::max(1.0, size / size_before);
  const bool convincing =
      rates.size() >= 5 || (rates.size() >= 2 && within(rates[0], rates[1], 1.25) &&
                            floor.length(whole) >= 0.4 * floor.length({0, floor.last()}));
  if (!convincing || size < 0.5 * size_before || size > 2.6 * size_before ||
      floor.length({jumps[newest].last, floor.last()}) > 1.25 * next_due) {
    return std::nullopt;
  }
  const Span measured{jumps[newest - rates.size()].first, jumps[newest].first};
  // The first jumps of a buffer that doubles are too small to stand out.
  const double rate = floor.rate(measured);
  const bool began_at_once = within(floor.rate({0, whole.first / 2}), rate, 1.6) &&
                             within(floor.rate({whole.first / 2, whole.first}), rate, 1.6);
  return Growth{.rate = rate,
                .lowest_rate = std::ranges::min(rates),
                .highest_rate = std::ranges::max(rates),
                .latest_rate = rate,
                .whole = {began_at_once ? 0 : whole.first, whole.last},
                .measured = measured};
}

}  // namespace

std::optional<Growth> find_stairs(const Floor& floor) {
  const std::size_t recent =
      floor.index_at(floor.step(floor.last()) - (kRecentShare * floor.length({0, floor.last()})));
  const std::vector<Span> jumps = find_jumps(floor, recent);
  double largest = 0;
  double jumped = 0;
  for (const Span jump : jumps) {
    if (jump.last <= recent) continue;
    largest = std::max(largest, floor.rise(jump));
    jumped += floor.rise(jump);
  }
  // Small jumps on a ramp are not the story.
  if (largest <= 0 || jumped < 0.5 * floor.rise({recent, floor.last()})) return std::nullopt;
  for (const double least_share : {1.0 / 40, 1.0 / 3}) {
    std::vector<Span> large = jumps;
    std::erase_if(large, [&](Span jump) { return floor.rise(jump) < least_share * largest; });
    if (const auto growth = follow_pattern(floor, large)) return growth;
  }
  return std::nullopt;
}

}  // namespace ebbline::analysis
