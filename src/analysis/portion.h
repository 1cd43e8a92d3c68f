// Traces a finding back into one process: how fast it grows there, and from which stacks.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analysis/cause.h"
#include "model/charts.h"

namespace ebbline::analysis {

// What one process adds to one finding.
struct Portion {
  std::string memory;  // a finding names only one of the devices of its ranks
  Traits traits;
  Span span;
  double bytes_per_step = 0;
  double latest_bytes_per_second = 0;
  std::set<unsigned> classes;  // in which its stacks allocate
  std::vector<model::StackGrowth> stacks;
};

// For each finding that names the process, by its index. Only the memory is filled in where the
// cause is not found from growth, or the history is too short to be judged.
std::map<std::size_t, Portion> find_portions(const History& history,
                                             const std::vector<model::Finding>& findings,
                                             bool is_judged);

}  // namespace ebbline::analysis
