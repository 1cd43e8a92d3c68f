// Says what a recording does not show, and where that forbids the verdict `healthy`.
#pragma once

#include "analysis/cause.h"
#include "analysis/step_choice.h"

namespace ebbline::analysis {

bool can_be_judged(const model::Recording& recording, const model::Timeline& timeline);

void report_coverage(const model::Recording& recording, const StepChoice& steps, Results& results);

}  // namespace ebbline::analysis
