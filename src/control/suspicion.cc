#include "control/suspicion.h"

#include <algorithm>

#include "analysis/growth.h"
#include "model/units.h"

namespace ebbline::control {
namespace {

using analysis::Series;
using Points = std::span<const model::Point>;

constexpr std::size_t kFewestPoints = 10;
constexpr double kLeastRise = 12 * model::kKiB;
// What young collections leave is known too seldom to show a trend.
constexpr double kLeastRuntimeRise = 4 * model::kMiB;
constexpr std::int64_t kMostWaiting = 256 << 20;
constexpr std::int64_t kLongestWait = 4096;

bool grows(Points points, const Series& steps, const Series& values) {
  const analysis::Floor floor(steps, values);
  const auto growth = analysis::find_lasting_growth(floor);
  if (!growth || floor.rise(growth->whole) < kLeastRise) return false;
  const double seconds =
      static_cast<double>(points.back().time - points.front().time) / model::kSecond;
  return analysis::is_problem_rate(growth->rate,
                                   growth->rate * (steps.back() - steps.front()) / seconds);
}

// Garbage that the job's own collections free now and then never lifts the floor.
bool piles_up(Points points) {
  constexpr std::size_t kRises = 4;
  const Points latest = points.last(kRises + 1);
  const auto pauses = [](const model::Point& one, const model::Point& next) {
    return next.live - one.live < 1 << 20;
  };
  return std::ranges::adjacent_find(latest, pauses) == latest.end() &&
         latest.back().live - latest.front().live >= 16 << 20;
}

}  // namespace

bool Suspicion::wants_probe(Points points, const Focus& focus, model::Microseconds last_probe,
                            bool is_collected) {
  points = points.subspan(std::ranges::upper_bound(points, last_probe, {}, &model::Point::time) -
                          points.begin());
  if (points.size() < kFewestPoints) return false;
  const std::int64_t length = points.back().step - points.front().step;
  if (length < least_steps_) return false;
  // What waits for the guard's next full collection looks like growth.
  if (is_collected && length < kLongestWait / 4 &&
      points.back().live - points.front().live < kMostWaiting)
    return false;
  Series steps;
  Series all;
  Series rising;
  Series runtime_heap;
  for (const model::Point& point : points) {
    steps.push_back(static_cast<double>(point.step));
    all.push_back(static_cast<double>(point.live));
    rising.push_back(rising.empty() ? 0 : rising.back());
    runtime_heap.push_back(runtime_heap.empty() ? 0 : runtime_heap.back());
    for (const auto [gauge, amount] : point.changes) {
      if (gauge == model::kRuntimeLiveGauge) runtime_heap.back() += static_cast<double>(amount);
      if (gauge < focus.size() && focus[gauge] > 0) rising.back() += static_cast<double>(amount);
    }
  }
  if (!grows(points, steps, all) && !grows(points, steps, rising) &&
      (is_collected || !piles_up(points)) &&
      runtime_heap.back() - runtime_heap.front() < kLeastRuntimeRise)
    return false;
  // Growth that starts late has waited long, and must not wait as long again.
  least_steps_ = 2 * std::max(least_steps_, std::min(length, least_steps_ == 0 ? 8 : kLongestWait));
  return true;
}

}  // namespace ebbline::control
