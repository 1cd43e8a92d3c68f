// What each cause provides: a function from one process's history to what it finds there.
#pragma once

#include <string>
#include <vector>

#include "analysis/attribution.h"
#include "model/diagnosis.h"

namespace ebbline::analysis {

// A finding in one process, before it is merged with its like in others.
struct Observation {
  std::string key;  // equal for the same mistake
  model::Finding finding;
  const model::Process* process = nullptr;
  double latest_bytes_per_second = 0;
  double steps_per_second = 0;
  double headroom = 0;  // bytes left under the tightest limit, at its last step
};

struct Results {
  std::vector<Observation> observations;
  std::vector<std::string> blind_spots;
  std::vector<std::string> doubts;
};

void find_leaks(const History& history, Results& results);
void find_caches(const History& history, Results& results);
// Growth in the kernel's count that no hook saw.
void find_unseen_growth(const History& history, Results& results);

// Fills in all that does not depend on the cause.
Observation observe(const History& history, const Culprit& culprit, model::Cause cause);

bool is_problem_rate(double bytes_per_step, double bytes_per_second);

// "python3 (pid 4711)"
std::string name_of(const model::Process& process);

}  // namespace ebbline::analysis
