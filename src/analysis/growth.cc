#include "analysis/growth.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/stairs.h"
#include "model/units.h"

namespace ebbline::analysis {
namespace {

constexpr std::size_t kWindows = 6;
constexpr double kLeastRise = model::kKiB;
// Growth in less than this share of the run must be large, since small things warm up late too.
constexpr double kShortShare = 0.25;
constexpr double kLeastShortRise = 256 * model::kKiB;
constexpr double kRiseOverNoise = 3;

bool is_significant(const Floor& floor, Span span) {
  const bool is_short = floor.length(span) < kShortShare * floor.length({0, floor.last()});
  return floor.rise(span) >= (is_short ? kLeastShortRise : kLeastRise) &&
         floor.rise(span) >= kRiseOverNoise * floor.noise(span);
}

// All windows but one rise at a third of the usual rate or more, and the last is not that one.
bool rises_throughout(const Floor& floor, Span span) {
  const Series rates = floor.window_rates(span, kWindows);
  const double usual = median(rates);
  const auto weak = std::ranges::count_if(rates, [&](double rate) { return rate < usual / 3; });
  return usual > 0 && weak <= 1 && rates.back() >= 0.4 * usual &&
         usual * floor.length(span) >= 2 * floor.noise(span);
}

// The longest stretch up to the end that rises throughout.
std::optional<Span> find_rising_end(const Floor& floor) {
  for (double length = floor.length({0, floor.last()});; length *= 0.85) {
    const Span span{floor.index_at(floor.step(floor.last()) - length), floor.last()};
    if (span.last - span.first + 1 < kFewestPoints) return std::nullopt;
    if (rises_throughout(floor, span) && is_significant(floor, span)) return span;
  }
}

// Walks back from the middle of `span` until the floor has been flat for much longer than it
// ever is in the later half.
std::size_t find_onset(const Floor& floor, Span span) {
  const std::size_t middle = floor.index_at(floor.step(span.first) + (floor.length(span) / 2));
  const double least_rate = 0.02 * median(floor.window_rates(span, kWindows));
  const auto rises = [&](std::size_t index) { return floor.rate({index, index + 1}) > least_rate; };
  double longest_pause = 1;
  for (std::size_t index = middle, risen = middle; index < span.last; ++index) {
    longest_pause = std::max(longest_pause, floor.length({risen, index}));
    if (rises(index)) risen = index + 1;
  }
  std::size_t onset = middle;
  for (std::size_t index = middle; index-- > 0;) {
    if (floor.length({index + 1, onset}) > 3 * longest_pause) break;
    if (rises(index)) onset = index;
  }
  return onset;
}

// As in a cache that ever more lookups hit. An even end is a leak behind such a cache.
bool is_dying_away(const Floor& floor, Span span) {
  const Series quarters = floor.window_rates(span, 4);
  const Series eighths = floor.window_rates(span, 8);
  const auto holds_up = [](double earlier, double later) { return later >= 0.78 * earlier; };
  // Two eighths with a block or two in each are equal by chance.
  double largest = 0;
  for (std::size_t index = floor.index_at(floor.step(span.last) - (floor.length(span) / 8));
       index < span.last; ++index) {
    largest = std::max(largest, floor.rise({index, index + 1}));
  }
  const bool ends_evenly =
      std::abs(eighths[7] - eighths[6]) <= 0.03 * eighths[6] &&
      (span.last - span.first < 32 || 3 * largest <= eighths[7] * floor.length(span) / 8);
  return std::ranges::adjacent_find(quarters, holds_up) == quarters.end() && !ends_evenly;
}

bool is_speeding_up(const Series& rates) {
  // A tenfold rate is a jump, not a curve.
  return rates[5] < 10 * rates[4] && rates[5] > 1.1 * rates[4] && rates[4] > 1.1 * rates[3] &&
         rates[3] > 1.1 * rates[2];
}

// Readings from outside now and then catch another phase of the step, which dents the floor. Where
// most of them lie on one line, that line has the rate.
std::optional<double> common_slope(const Floor& floor, Span span) {
  const std::size_t half = (span.last - span.first + 1) / 2;
  Series slopes;
  for (std::size_t index = span.first; half > 0 && index + half <= span.last; ++index) {
    slopes.push_back((floor.value(index + half) - floor.value(index)) /
                     floor.length({index, index + half}));
  }
  const double usual = median(slopes);
  const auto agreeing = static_cast<std::size_t>(std::ranges::count_if(
      slopes, [&](double slope) { return std::abs(slope - usual) <= 0.001 * usual; }));
  const bool is_clear = agreeing >= 4 && 3 * agreeing >= slopes.size() &&
                        std::abs(usual - floor.rate(span)) < 0.3 * usual;
  return is_clear ? std::optional(usual) : std::nullopt;
}

bool is_noisy(const Floor& floor, Span span) {
  return floor.noise(span) >= 0.01 * floor.rise(span);
}

// Under noise the two ends of a floor are each off by chance, so every point is given a say.
double averaged_rate(const Floor& floor, Span span) {
  const std::size_t half = (span.last - span.first + 1) / 2;
  if (half < kFewestPoints || !is_noisy(floor, span)) return floor.rate(span);
  double rise = 0;
  double length = 0;
  for (std::size_t index = span.first; index + half <= span.last; ++index) {
    rise += floor.rise({index, index + half});
    length += floor.length({index, index + half});
  }
  return rise / length;
}

Growth describe(const Floor& floor, Span whole, Span measured) {
  const Series rates = floor.window_rates(measured, 4);
  return {.rate = floor.rate(measured),
          .lowest_rate = std::ranges::min(rates),
          .highest_rate = std::ranges::max(rates),
          .latest_rate = floor.rate(measured),
          .whole = whole,
          .measured = measured};
}

// The longest run of windows that holds no one-off jump, no cache's filling and no idle end.
Span undisturbed_part(const Floor& floor, Span span) {
  const Series rates = floor.window_rates(span, kWindows);
  const double usual = median({rates.begin() + 1, rates.end()});
  Series deviations;
  for (const double rate : rates) deviations.push_back(std::abs(rate - usual));
  std::ranges::sort(deviations);
  const double tolerance = std::max({0.1 * usual, 6 * deviations[(kWindows / 2) - 1],
                                     2 * floor.noise(span) * kWindows / floor.length(span)});
  Span best{0, 0};
  for (std::size_t end = 1, start = 0; end <= kWindows; ++end) {
    if (std::abs(rates[end - 1] - usual) > tolerance) start = end;
    if (end - start >= best.last - best.first) best = {start, end};
  }
  const auto edge = [&](std::size_t window) {
    return floor.step(span.first) + (floor.length(span) * static_cast<double>(window) / kWindows);
  };
  Span part{floor.index_at(edge(best.first)), floor.index_at(edge(best.last) + 1e-6)};
  if (floor.step(part.first) < edge(best.first)) ++part.first;
  return part.first + 1 < part.last ? part : span;
}

std::optional<Growth> find_ramp(const Floor& floor) {
  const std::optional<Span> rising = find_rising_end(floor);
  if (!rising) return std::nullopt;
  // Noise on a plateau can pass for a tooth, and so hide that the ramp has ended.
  if (floor.ends_flat(median(floor.window_rates(*rising, kWindows)))) return std::nullopt;
  const Span whole{find_onset(floor, *rising), rising->last};
  const Series rates = floor.window_rates(whole, kWindows);
  if (!is_speeding_up(rates)) {
    const Span even{std::max(whole.first, rising->first), whole.last};
    Growth growth = describe(floor, whole, undisturbed_part(floor, even));
    growth.latest_rate = growth.rate =
        common_slope(floor, even).value_or(averaged_rate(floor, growth.measured));
    return growth;
  }
  Growth growth = describe(floor, whole, whole);
  growth.latest_rate = growth.highest_rate = std::max(rates.back(), growth.highest_rate);
  return growth;
}

}  // namespace

bool is_problem_rate(double bytes_per_step, double bytes_per_second) {
  return bytes_per_step >= model::kMiB ||
         (bytes_per_step >= 128 && bytes_per_second * 86400 >= 256 * model::kMiB);
}

std::optional<Growth> find_lasting_growth(const Floor& floor) {
  if (floor.last() + 1 < kFewestPoints || floor.rise({0, floor.last()}) < kLeastRise) {
    return std::nullopt;
  }
  std::optional<Growth> growth = find_stairs(floor);
  if (!growth || !is_significant(floor, growth->whole)) {
    growth = find_ramp(floor);
  } else if (is_noisy(floor, growth->measured) &&
             growth->highest_rate > 1.25 * growth->lowest_rate) {
    // Noise alone makes uneven stairs of a ramp's floor.
    const auto ramp = find_ramp(floor);
    if (ramp && std::abs(ramp->rate - growth->rate) < 0.15 * growth->rate) growth = ramp;
  }
  if (!growth || growth->rate <= 0 || is_dying_away(floor, growth->whole)) return std::nullopt;
  // One jump can make a span significant whose even part is only the floor of noise.
  const double even_rise = growth->rate * floor.length(growth->measured);
  return even_rise >= std::max(kLeastRise / 2, kRiseOverNoise * floor.noise(growth->whole))
             ? growth
             : std::nullopt;
}

std::optional<Growth> find_bounded_growth(const Floor& floor) {
  constexpr std::size_t kFewestRises = 6;
  constexpr std::size_t kOneOffJumps = 2;
  Series rises;
  for (std::size_t index = 0; index < floor.last(); ++index) {
    rises.push_back(floor.rise({index, index + 1}));
  }
  if (rises.size() < kFewestRises) return std::nullopt;

  // A filling cache rises many times by like amounts. Warm-up is a few large jumps.
  Series largest = rises;
  std::ranges::sort(largest, std::greater());
  const double typical = largest[kFewestRises - 1];
  const double gradual = std::accumulate(largest.begin() + kOneOffJumps, largest.end(), 0.0);
  if (typical <= 0 || gradual < kLeastShortRise) return std::nullopt;
  const auto counts = [&](double rise) { return rise >= typical / 8; };
  // NOLINTBEGIN(modernize-use-ranges): clang cannot compile views::reverse in GCC 12's library.
  const Span span{
      static_cast<std::size_t>(std::ranges::find_if(rises, counts) - rises.begin()),
      static_cast<std::size_t>(rises.rend() - std::find_if(rises.rbegin(), rises.rend(), counts))};
  // NOLINTEND(modernize-use-ranges)
  if (gradual < floor.rise(span) / 3 || !is_significant(floor, span)) return std::nullopt;
  if (span.last == floor.last() && !is_dying_away(floor, span)) return std::nullopt;
  return describe(floor, span, span);
}

}  // namespace ebbline::analysis
