#include "analysis/free_lists.h"

#include <algorithm>

#include "model/recording.h"
#include "model/units.h"

namespace ebbline::analysis {

bool may_be_free_list(unsigned size_class, double fall) {
  // The usual largest is 80 tables of dictionary keys, of 128 bytes each.
  constexpr double kMostListed = 16 * model::kKiB;
  return size_class >= model::kFirstRuntimeClass && size_class < model::kMappedClass && fall > 0 &&
         fall <= kMostListed;
}

Series find_refill(Steps steps, const Series& series, std::size_t after, double fall) {
  Series refill(series.size());
  const std::size_t before = after - 1;
  const std::size_t earlier = before / 2;
  if (earlier == before) return refill;
  const double pace =
      std::max((series[before] - series[earlier]) / (steps[before] - steps[earlier]), 0.0);
  for (std::size_t index = after; index < series.size(); ++index) {
    const double excess = series[index] - series[before] - (pace * (steps[index] - steps[before]));
    refill[index] = std::clamp(excess, refill[index - 1], fall);
  }
  return refill;
}

}  // namespace ebbline::analysis
