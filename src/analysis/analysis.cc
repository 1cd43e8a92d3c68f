#include "analysis/analysis.h"

#include <algorithm>

#include "analysis/cause.h"
#include "analysis/coverage.h"
#include "analysis/echoes.h"
#include "analysis/merge.h"
#include "analysis/overview.h"
#include "analysis/step_choice.h"

namespace ebbline::analysis {

namespace {

template <typename T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

model::Diagnosis diagnose(const model::Recording& recording) {
  const StepChoice steps = choose_steps(recording);
  Results results;
  report_coverage(recording, steps, results);
  Overview overview;
  for (const auto& [id, process] : recording.processes) {
    const auto timeline = std::ranges::find(steps.timelines, id, &model::Timeline::process);
    std::optional<History> history;
    if (timeline != steps.timelines.end()) history.emplace(recording, **timeline);
    const Moments moments(recording, process, history ? &*history : nullptr);
    overview.add(moments);
    Results own;
    if (history && can_be_judged(recording, **timeline)) {
      for (const auto find :
           {find_leaks, find_caches, find_device_growth, find_idle_pools, find_unseen_growth})
        find(*history, own);
    }
    for (const auto find : {find_starved_libraries, find_spills}) find(moments, own);
    fold_echoes(own.observations);
    append(results.observations, own.observations);
    append(results.blind_spots, own.blind_spots);
    append(results.doubts, own.doubts);
  }

  model::Diagnosis diagnosis{
      .verdict = results.doubts.empty() ? model::Verdict::kHealthy : model::Verdict::kInconclusive,
      .steps = {.count = step_count(steps.clock),
                .source = steps.clock.source,
                .counter = steps.clock.name},
      .findings = merge_observations(recording, steps.clock, results.observations),
      .blind_spots = std::move(results.blind_spots),
      .doubts = std::move(results.doubts),
      .run = recording.run};
  overview.fill_in(diagnosis);
  if (!diagnosis.findings.empty() && diagnosis.findings[0].severity == model::Severity::kProblem) {
    diagnosis.verdict = model::Verdict::kProblem;
  }
  return diagnosis;
}

}  // namespace ebbline::analysis
