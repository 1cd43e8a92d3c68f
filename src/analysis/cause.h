// What each cause provides: a function from one process's history to what it finds there.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/attribution.h"
#include "analysis/moments.h"
#include "model/diagnosis.h"

namespace ebbline::analysis {

inline constexpr const char* kGraphKey = "autograd graph";

// A finding in one process, before it is merged with its like in others.
struct Observation {
  std::string key;  // equal for the same mistake
  model::Finding finding;
  const model::Process* process = nullptr;
  double latest_bytes_per_second = 0;
  double steps_per_second = 0;
  std::optional<model::Limit> limit;  // the tightest
  double headroom = 0;                // what was left under it at the last step
  std::set<std::string> keys;         // of every stack that is counted in
  bool keeps_graph = false;
  bool is_tensor = false;
  bool through_driver = false;
  bool in_account = false;
  bool in_host_ram = false;    // of an account
  double held_rise = 0;        // of what that account has taken, over the whole timeline
  double companion_rate = 0;   // of the host memory that grows with it
  bool may_be_others = false;  // other programs may be to blame, so it stays a note
  bool is_symptom = false;     // of another finding, which ranks above it
};

struct Results {
  std::vector<Observation> observations;
  std::vector<std::string> blind_spots;
  std::vector<std::string> doubts;
};

void find_leaks(const History& history, Results& results);
void find_caches(const History& history, Results& results);
// Leaks and caches in each account of a device or pool.
void find_device_growth(const History& history, Results& results);
void find_idle_pools(const History& history, Results& results);
// Growth in the kernel's count that no hook saw.
void find_unseen_growth(const History& history, Results& results);

// These two need no steps.
void find_starved_libraries(const Moments& moments, Results& results);
void find_spills(const Moments& moments, Results& results);

// Fills in all that does not depend on the cause.
Observation observe(const History& history, const Culprit& culprit, model::Cause cause);

// The same, for growth in an account.
Observation observe(const History& history, const Culprit& culprit, model::Cause cause,
                    unsigned account);
// The same, for one instant.
Observation observe(const Moments& moments, const model::Occupancy& occupancy, model::Cause cause);

// Fills in where the allocation was made.
void place(const Blame& blame, model::Finding& finding);
void add_rates(Observation& sum, const Observation& other);

// Whether that much waste matters, in a memory with this peak.
bool is_problem_waste(double bytes, double peak);
bool is_problem_rate(double bytes_per_step, double bytes_per_second);

// "python3 (pid 4711)"
std::string name_of(const model::Process& process);

}  // namespace ebbline::analysis
