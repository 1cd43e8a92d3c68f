// Growth that comes in jumps: once an epoch, or each time that a buffer doubles.
#pragma once

#include <optional>

#include "analysis/growth.h"

namespace ebbline::analysis {

// Finds three or more jumps in a regular pattern whose next jump is not yet overdue.
std::optional<Growth> find_stairs(const Floor& floor);

}  // namespace ebbline::analysis
