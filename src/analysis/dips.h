// A job that is measured from outside is now and then caught in another phase of its step, such as
// the instant between freeing its buffers and taking them again. One such reading would flatten the
// floor of several steps before it.
#pragma once

#include <vector>

#include "analysis/floor.h"

namespace ebbline::analysis {

// Marks the readings that fall briefly below a steady rise, and are too shallow to put it in doubt.
// A series that does not rise has none.
std::vector<bool> find_dips(Steps steps, const Series& values);

}  // namespace ebbline::analysis
