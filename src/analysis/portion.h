// Traces a finding back into one process: how fast it grows there, and from which stacks.
#pragma once

#include <set>
#include <vector>

#include "analysis/cause.h"
#include "model/charts.h"

namespace ebbline::analysis {

// What one process adds to one finding.
struct Portion {
  Traits traits;
  Span span;
  double bytes_per_step = 0;
  double latest_bytes_per_second = 0;
  std::set<unsigned> classes;  // in which its stacks allocate
  std::vector<model::StackGrowth> stacks;
};

bool names(const model::Finding& finding, const model::Process& process);

// By the index of the finding. Those that were not found from this history are missing.
std::map<std::size_t, Portion> find_portions(const History& history,
                                             const std::vector<model::Finding>& findings);

}  // namespace ebbline::analysis
