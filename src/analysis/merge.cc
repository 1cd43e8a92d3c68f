#include "analysis/merge.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace ebbline::analysis {
namespace {

using Members = std::vector<const Observation*>;

bool overlap(const model::Process& one, const model::Process& other) {
  return one.start_time < other.end_time.value_or(INT64_MAX) &&
         other.start_time < one.end_time.value_or(INT64_MAX);
}

// A child that runs its parent's program and marks no steps of its own.
bool is_worker(const model::Recording& recording, const model::Process& process) {
  const auto is_parent = [&](const auto& entry) {
    return entry.second.pid == process.parent_pid && entry.second.executable == process.executable;
  };
  const auto is_its_clock = [&](const auto& entry) {
    const auto owner = recording.processes.find(entry.second.owner.value_or(UINT32_MAX));
    return owner != recording.processes.end() && &owner->second == &process;
  };
  return std::ranges::any_of(recording.processes, is_parent) &&
         std::ranges::none_of(recording.clocks, is_its_clock);
}

// Workers that end while the job goes on give their memory back: across epochs that is a saw.
bool is_given_back(const model::Recording& recording, const model::Clock& clock,
                   const Members& members) {
  const auto ended_early = [&](const Observation* member) {
    const model::Process& process = *member->process;
    if (!process.end_time || !is_worker(recording, process)) return false;
    const model::Microseconds life = *process.end_time - process.start_time;
    return clock.last_time - *process.end_time > life / 2;
  };
  const auto is_last_of_its_kind = [&](const Observation* member) {
    return std::ranges::any_of(members, [&](const Observation* earlier) {
      return ended_early(earlier) && !overlap(*earlier->process, *member->process);
    });
  };
  return std::ranges::all_of(members, [&](const Observation* member) {
    return ended_early(member) || is_last_of_its_kind(member);
  });
}

// Rates add up only over processes that live at the same time.
Observation sum_concurrent(const Members& members) {
  const Observation& largest = **std::ranges::max_element(
      members, {}, [](const Observation* member) { return member->finding.bytes; });
  Observation sum = largest;
  model::Finding& finding = sum.finding;
  const model::Microseconds midlife =
      std::midpoint(largest.process->start_time, largest.process->end_time.value_or(INT64_MAX / 2));
  for (const Observation* member : members) {
    if (member == &largest) continue;
    const model::Finding& other = member->finding;
    finding.pids.push_back(member->process->pid);
    const model::Process& process = *member->process;
    const bool both_alive = !process.end_time && !largest.process->end_time;
    if (!both_alive &&
        (process.start_time > midlife || process.end_time.value_or(INT64_MAX) < midlife)) {
      continue;
    }
    finding.bytes_per_step += other.bytes_per_step;
    finding.lowest_rate += other.lowest_rate;
    finding.highest_rate += other.highest_rate;
    finding.bytes_per_second += other.bytes_per_second;
    finding.bytes += other.bytes;
    finding.since_step = std::min(finding.since_step, other.since_step);
    if (finding.count_per_step) *finding.count_per_step += other.count_per_step.value_or(0);
    sum.latest_bytes_per_second += member->latest_bytes_per_second;
  }
  std::ranges::sort(finding.pids);
  finding.pids.erase(std::ranges::unique(finding.pids).begin(), finding.pids.end());
  return sum;
}

}  // namespace

std::vector<model::Finding> merge_observations(const model::Recording& recording,
                                               const model::Clock& clock,
                                               const std::vector<Observation>& observations) {
  std::map<std::pair<model::Cause, std::string>, Members> mistakes;
  for (const Observation& observation : observations) {
    mistakes[{observation.finding.cause, observation.key}].push_back(&observation);
  }
  std::vector<Observation> merged;
  double pace = 0;
  for (const auto& [key, members] : mistakes) {
    Observation& sum = merged.emplace_back(sum_concurrent(members));
    model::Finding& finding = sum.finding;
    if (finding.cause != model::Cause::kLeak || is_given_back(recording, clock, members)) {
      sum.latest_bytes_per_second = 0;
      if (finding.cause != model::Cause::kLeak) continue;
      finding.evidence.insert(finding.evidence.begin(),
                              "it grows in workers that end during the job, which gives it back");
    } else if (is_problem_rate(finding.bytes_per_step, finding.bytes_per_second)) {
      finding.severity = model::Severity::kProblem;
    }
    pace += sum.latest_bytes_per_second;
  }

  // All leaks use up the same memory, so each problem gets the forecast of their sum.
  std::vector<model::Finding> findings;
  for (Observation& sum : merged) {
    if (sum.latest_bytes_per_second > 0 && recording.run.limit) {
      const bool is_problem = sum.finding.severity == model::Severity::kProblem;
      const double seconds = sum.headroom / (is_problem ? pace : sum.latest_bytes_per_second);
      sum.finding.forecast = {
          .limit = *recording.run.limit,
          .seconds = seconds,
          .step = static_cast<double>(step_count(clock)) + (seconds * sum.steps_per_second)};
    }
    findings.push_back(std::move(sum.finding));
  }
  std::ranges::stable_sort(findings, [](const model::Finding& one, const model::Finding& other) {
    return std::tuple(one.severity, other.cause, one.bytes_per_step) >
           std::tuple(other.severity, one.cause, other.bytes_per_step);
  });
  return findings;
}

}  // namespace ebbline::analysis
