// Tells from a floor whether it is still rising, or rose and levelled off.
#pragma once

#include <optional>

#include "analysis/floor.h"

namespace ebbline::analysis {

inline constexpr std::size_t kFewestPoints = 8;

// Rates are in bytes a step.
struct Growth {
  double rate = 0;
  double lowest_rate = 0;
  double highest_rate = 0;
  double latest_rate = 0;
  Span whole;     // from where it began to where it ended or could last be judged
  Span measured;  // the part that nothing else disturbs, from which the rate comes
};

bool is_problem_rate(double bytes_per_step, double bytes_per_second);

// Growth that goes on to the end, evenly or in regular jumps, and does not die away.
std::optional<Growth> find_lasting_growth(const Floor& floor);

// Growth over many steps that has stopped or is dying away. Ask only where none lasts.
std::optional<Growth> find_bounded_growth(const Floor& floor);

}  // namespace ebbline::analysis
