// What the guard did, and what it could do for a finding.
#pragma once

#include <string>

#include "analysis/cause.h"

namespace ebbline::analysis {

// `garbage` that the guard's collections kept from piling up.
void find_collected_garbage(const History& history, Results& results);

// The options that would help, or that none can. Empty where there is nothing to say.
std::string guard_advice_for(const Observation& observation, const model::Run& run);

void add_guard_log(model::GuardLog& sum, const model::GuardLog& log);
// Summed over all processes.
model::GuardLog sum_guard_logs(const model::Recording& recording);

}  // namespace ebbline::analysis
