#include "analysis/resident.h"

#include <algorithm>

#include "model/units.h"

namespace ebbline::analysis {
namespace {

// Resident memory wanders by tens of megabytes as malloc trims and regrows its heap.
constexpr double kSmallestRise = 48 * model::kMiB;
constexpr double kSmallestRiseOutsideMalloc = 16 * model::kMiB;

double least_squares_slope(const History& history, const Series& series, Span span) {
  const auto count = static_cast<double>(span.last - span.first + 1);
  double mean = 0;
  for (std::size_t index = span.first; index <= span.last; ++index)
    mean += history.step(index) / count;
  double covariance = 0;
  double variance = 0;
  for (std::size_t index = span.first; index <= span.last; ++index) {
    const double distance = history.step(index) - mean;
    covariance += distance * (series[index] - series[span.first]);
    variance += distance * distance;
  }
  return covariance / variance;
}

}  // namespace

std::optional<Growth> find_polled_growth(const History& history, const Series& series,
                                         double unit) {
  // Only where a value changes is it fresh. The last stays, to show growth that has stopped.
  std::vector<std::size_t> fresh;
  for (std::size_t index = 0; index < series.size(); ++index) {
    if (index == 0 || series[index] != series[index - 1]) fresh.push_back(index);
  }
  Series scaled = history.zeroes();
  add_to(scaled, series, unit);
  auto growth = find_lasting_growth(history.floor_of(scaled));
  if (!growth && fresh.size() >= kFewestPoints) {
    Series steps;
    Series values;
    for (const std::size_t index : fresh) {
      steps.push_back(history.step(index));
      values.push_back(scaled[index]);
    }
    const double usual_pause =
        (steps.back() - steps.front()) / static_cast<double>(steps.size() - 1);
    if (history.step(history.size() - 1) - steps.back() <= 3 * usual_pause)
      growth = find_lasting_growth(Floor(steps, values));
    if (growth)
      growth->whole = growth->measured = {fresh[growth->whole.first], fresh[growth->whole.last]};
  }
  if (!growth) return std::nullopt;
  for (double* rate :
       {&growth->rate, &growth->lowest_rate, &growth->highest_rate, &growth->latest_rate})
    *rate /= unit;
  const double fitted = least_squares_slope(history, series, growth->whole);
  if (std::abs(fitted - growth->rate) < 0.25 * growth->rate) growth->rate = fitted;
  return growth;
}

std::optional<Surplus> find_surplus(const History& history) {
  const Series resident = history.gauge(model::kResidentGauge);
  // Space that live blocks once filled is waiting for their return, and is no growth.
  Series surplus = resident;
  double most_live = 0;
  for (std::size_t index = 0; index < surplus.size(); ++index) {
    most_live = std::max(most_live, history.live()[index]);
    surplus[index] -= most_live;
  }
  const auto growth = find_polled_growth(history, surplus);
  // A buffer that is counted in full becomes resident only as it is written.
  if (!growth || !find_polled_growth(history, resident)) return std::nullopt;
  const auto [first, last] = growth->whole;
  Surplus result{.culprit = {.growth = *growth, .series = surplus},
                 .rise = history.floor_of(surplus).level_at(history.step(last)) - surplus[first]};

  Series idle_arenas = history.gauge(model::kArenaGauge);
  for (unsigned size_class = model::kFirstRuntimeClass; size_class < model::kMappedClass;
       ++size_class)
    add_to(idle_arenas, history.bytes(size_class), -1);
  result.arena_rise = idle_arenas[last] - idle_arenas[first];
  // malloc is asked seldom, so its rise is scaled from the time of its last answer.
  const Series free = history.gauge(model::kMallocFreeGauge);
  const Series audits = history.gauge(model::kAuditsGauge);
  std::size_t asked = last;
  while (asked > first && free[asked] == free[asked - 1] && audits[asked] == audits[asked - 1])
    --asked;
  if (asked > first)
    result.malloc_rise = (free[asked] - free[first]) * (history.step(last) - history.step(first)) /
                         (history.step(asked) - history.step(first));

  const double least =
      result.malloc_rise && !result.is_free_space() ? kSmallestRiseOutsideMalloc : kSmallestRise;
  return result.rise >= least && resident[last] - history.live()[last] >= least
             ? std::optional(result)
             : std::nullopt;
}

}  // namespace ebbline::analysis
