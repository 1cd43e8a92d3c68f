// Makes one finding of the same mistake in several processes, and judges how bad each is.
#pragma once

#include <vector>

#include "analysis/cause.h"

namespace ebbline::analysis {

// Worst first. `clock` is the one that counts the job's steps.
std::vector<model::Finding> merge_observations(const model::Recording& recording,
                                               const model::Clock& clock,
                                               const std::vector<Observation>& observations);

}  // namespace ebbline::analysis
