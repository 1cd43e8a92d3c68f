// Chooses the series that shows a finding best.
#pragma once

#include <optional>

#include "analysis/portion.h"

namespace ebbline::analysis {

// The origin is left to the caller.
std::optional<model::Plot> plot_finding(const History& history, const model::Finding& finding,
                                        const Portion& portion);

}  // namespace ebbline::analysis
