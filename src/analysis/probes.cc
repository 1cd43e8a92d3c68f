#include "analysis/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/units.h"

namespace ebbline::analysis {
namespace {

using model::format_count;
using Outcome = model::Probe::Outcome;

// Less than this is the error in the two rates.
constexpr double kLeastSurvivingShare = 0.2;

const char* why_not_collected(const History& history) {
  const model::Process& process = history.process();
  if (!history.recording().run.allows_probes) return "probes were turned off";
  if (process.is_forked) return "it is never done in a forked process";
  if ((process.gaps & model::kUnknownRuntime) != 0) return "ebbline does not know this runtime";
  if (!process.can_be_probed) return "ebbline knows of no garbage collector in this process";
  switch (process.probes.empty() ? Outcome::kCollected : process.probes.back().outcome) {
    case Outcome::kCollectorOff: return "the job has turned its collector off";
    case Outcome::kTooSlow: return "it would have taken too long";
    case Outcome::kTraced: return "a debugger or a coverage tool is tracing the job";
    case Outcome::kFinalizersWaiting: return "the job did not get round to its finalizers";
    default: return "the growth was too slight, or the job too short";
  }
}

struct Candidate {
  const model::Holder* holder = nullptr;
  double bytes = 0;
  double array_bytes = 0;
  bool is_opaque = false;
  bool holds_main_line = false;  // and not only lines that are counted in with it
};

// The holders of blocks from the finding's own lines. A container beside them has none.
std::vector<Candidate> find_candidates(const History& history, const Observation& observation) {
  std::map<std::string, Candidate> by_path;
  for (const model::Holder& holder : history.process().holders) {
    const std::string key =
        holder.site ? blame_site(history.recording(), history.process(), *holder.site).key : "";
    const bool is_related = holder.site ? observation.keys.contains(key)
                                        : observation.keeps_graph || observation.in_runtime_heap;
    if (!is_related) continue;
    Candidate& candidate = by_path[holder.path];
    candidate = {
        .holder = &holder,
        .bytes = candidate.bytes + static_cast<double>(holder.bytes),
        .array_bytes = std::max(candidate.array_bytes, static_cast<double>(holder.array_bytes)),
        .is_opaque = candidate.is_opaque || holder.is_opaque,
        .holds_main_line = candidate.holds_main_line || key == observation.key};
  }
  std::vector<Candidate> candidates;
  candidates.reserve(by_path.size());
  for (const auto& [path, candidate] : by_path) candidates.push_back(candidate);
  return candidates;
}

// What the samples of the finding's lines had gained by then. Where few of a line's blocks survive,
// that can be far less than the growth that was counted.
double sampled_growth(const History& history, const Observation& observation,
                      model::Microseconds time) {
  const std::size_t last = std::min(history.index_after(time), history.size() - 1);
  double bytes = 0;
  for (const model::Id site : history.sites()) {
    if (!observation.keys.contains(blame_site(history.recording(), history.process(), site).key))
      continue;
    const Series series = history.gauge(model::kFirstSiteGauge + site);
    bytes += series[last] - series.front();
  }
  return bytes;
}

std::string describe_gain(double per_step, std::string_view unit) {
  if (per_step <= 0) return {};
  if (per_step < 0.67)
    return fmt::format(", 1 more every {}", format_count(std::llround(1 / per_step), unit));
  return fmt::format(", {} more each {}", format_count(std::llround(per_step)), unit);
}

}  // namespace

std::vector<const model::Probe*> collections_in(const History& history) {
  std::vector<const model::Probe*> collections;
  for (const model::Probe& probe : history.probes()) {
    if (probe.outcome == Outcome::kCollected && history.index_after(probe.time) > 0)
      collections.push_back(&probe);
  }
  return collections;
}

bool survives_collection(const Results& results, const std::string& memory, Culprit& culprit) {
  Growth& growth = culprit.growth;
  for (const Observation& garbage : results.observations) {
    const model::Finding& freed = garbage.finding;
    if (freed.cause != model::Cause::kGarbage || freed.memory != memory) continue;
    if (culprit.blame && !garbage.keys.contains(culprit.blame->key)) continue;
    if (growth.rate - freed.bytes_per_step < kLeastSurvivingShare * growth.rate) return false;
    for (double* rate :
         {&growth.rate, &growth.lowest_rate, &growth.highest_rate, &growth.latest_rate})
      *rate = std::max(*rate - freed.bytes_per_step, 0.0);
  }
  return true;
}

void add_collection_evidence(const History& history, Span span, Observation& observation) {
  model::Finding& finding = observation.finding;
  const auto collections = collections_in(history);
  if (collections.empty() || history.index_after(collections.back()->time) <= span.first + 2) {
    finding.evidence.push_back(
        fmt::format("not checked by a garbage collection: {}", why_not_collected(history)));
    const model::Process& process = history.process();
    observation.may_be_garbage =
        process.can_be_probed && !process.is_forked &&
        (process.probes.empty() || process.probes.back().outcome != Outcome::kCollectorOff);
    return;
  }
  finding.evidence.push_back(
      fmt::format("a full garbage collection at {} {} did not free it", history.unit(),
                  format_count(std::llround(history.step_at(collections.back()->time)))));
}

void find_holder(const History& history, Observation& observation) {
  model::Finding& finding = observation.finding;
  const std::vector<Candidate> candidates = find_candidates(history, observation);
  if (candidates.empty()) return;
  const model::Microseconds time = candidates[0].holder->time;
  const model::Microseconds earlier = candidates[0].holder->earlier_time;
  const double steps_between = earlier > 0 ? history.step_at(time) - history.step_at(earlier) : 0;
  const double steps_grown =
      std::min(history.step_at(time), static_cast<double>(finding.until_step)) -
      static_cast<double>(finding.since_step);
  const double grown = finding.bytes_per_step * steps_grown;
  const double sampled = sampled_growth(history, observation, time);
  const double least_share = std::min(0.1 * grown, sampled > 0 ? 0.5 * sampled : grown);
  // One step's graph, such as the current loss has, is no holder.
  const auto holds_graph = [&](const model::Holder& holder) {
    return observation.keeps_graph &&
           (earlier > 0 ? holder.nodes_gained > 0 : holder.items > 1 && holder.nodes > 0);
  };
  const auto is_convincing = [&](const Candidate& candidate) {
    const model::Holder& holder = *candidate.holder;
    const bool piles_up = earlier > 0 && finding.cause != model::Cause::kCache
                              ? holder.items_gained > 0
                              : holder.items > 1;
    if (!finding.has_rate) return piles_up && candidate.is_opaque && finding.site.has_value();
    return holds_graph(holder) ||
           (piles_up && (candidate.is_opaque || candidate.bytes >= least_share)) ||
           candidate.bytes >= 0.4 * grown;
  };
  const auto best = std::ranges::max_element(candidates, {}, [&](const Candidate& candidate) {
    return std::tuple(is_convincing(candidate), holds_graph(*candidate.holder),
                      candidate.holder->items_gained > 0, candidate.holds_main_line,
                      candidate.bytes, candidate.holder->nodes);
  });
  if (steps_grown < 3 || !is_convincing(*best)) return;

  const model::Holder& holder = *best->holder;
  const double items_per_step = steps_between > 0
                                    ? static_cast<double>(holder.items_gained) / steps_between
                                    : static_cast<double>(holder.items) / steps_grown;
  observation.has_growing_holder =
      earlier == 0 || holder.items < 0 || holder.items_gained > 0 || holds_graph(holder);
  finding.holder = holder.name;
  finding.holder_path = holder.path;
  finding.holder_state = holder.type;
  if (holder.items >= 0)
    finding.holder_state +=
        ", " + format_count(holder.items, "item") +
        (steps_between > 0 ? describe_gain(items_per_step, history.unit()) : "");
  if (observation.keeps_graph && holder.nodes > 0)
    finding.holder_state += ", with an autograd graph of " + format_count(holder.nodes, "node");
  finding.holder_state +=
      fmt::format(", at {} {}", history.unit(), format_count(std::llround(history.step_at(time))));
  const double item_bytes = items_per_step > 0 ? finding.bytes_per_step / items_per_step : 0;
  if (observation.keeps_graph || best->array_bytes <= 0 || best->bytes < 0.4 * grown ||
      finding.count_per_step.value_or(0) > 12 * items_per_step ||
      item_bytes < std::max(8 * best->array_bytes, 8 * model::kKiB)) {
    return;
  }
  observation.pins_storage = true;
  finding.evidence.insert(
      finding.evidence.begin(),
      fmt::format("each item is a view of {}, and keeps {} alive",
                  model::format_bytes(best->array_bytes), model::format_bytes(item_bytes)));
}

}  // namespace ebbline::analysis
