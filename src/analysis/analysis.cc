#include "analysis/analysis.h"

#include "analysis/cause.h"
#include "analysis/coverage.h"
#include "analysis/merge.h"
#include "analysis/step_choice.h"

namespace ebbline::analysis {

model::Diagnosis diagnose(const model::Recording& recording) {
  const StepChoice steps = choose_steps(recording);
  Results results;
  report_coverage(recording, steps, results);
  for (const model::Timeline* timeline : steps.timelines) {
    if (!can_be_judged(recording, *timeline)) continue;
    const History history(recording, *timeline);
    for (const auto find : {find_leaks, find_caches, find_unseen_growth}) find(history, results);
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
  if (!diagnosis.findings.empty() && diagnosis.findings[0].severity == model::Severity::kProblem) {
    diagnosis.verdict = model::Verdict::kProblem;
  }
  return diagnosis;
}

}  // namespace ebbline::analysis
