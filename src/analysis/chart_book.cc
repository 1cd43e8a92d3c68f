#include "analysis/chart_book.h"

#include <algorithm>

#include "analysis/coverage.h"
#include "analysis/finding_plot.h"
#include "analysis/process_chart.h"
#include "analysis/step_choice.h"

namespace ebbline::analysis {
namespace {

using model::Finding;
using Rates = std::map<model::GrowingStack, double>;

// These keep a page small enough to attach: a value takes about ten bytes there, and a frame five.
constexpr std::size_t kMostProcesses = 16;
constexpr std::size_t kMostValues = 120'000;
constexpr std::size_t kMostPlots = 32;
constexpr std::size_t kMostFrames = 60'000;

std::size_t values_in(const model::ProcessChart& chart) {
  std::size_t curves = 3 + chart.events.size();
  for (const model::MemoryChart& memory : chart.memories)
    curves += memory.parts.size() + memory.levels.size();
  return curves * chart.steps.size();
}

model::Origin origin_of(const History& history, const std::string& name) {
  const model::Process& process = history.process();
  const model::Run& run = history.recording().run;
  const auto& rank = process.rank ? process.rank : run.rank;
  return {.recording = name,
          .host = run.host,
          .rank = rank ? std::optional(rank->number) : std::nullopt,
          .pid = process.pid,
          .program = std::string(model::base_name(process.executable))};
}

// Problems that use up one memory share a forecast. A handle's is not in bytes.
void add_forecast(const Finding& finding, const Portion& portion, model::ProcessChart& chart) {
  if (!finding.forecast || finding.severity != model::Severity::kProblem ||
      finding.cause == model::Cause::kHandles)
    return;
  for (model::MemoryChart& memory : chart.memories) {
    if (memory.memory != finding.memory) continue;
    if (!memory.forecast) memory.forecast = finding.forecast;
    memory.limit = memory.forecast->limit;
    memory.forecast_rise += portion.latest_bytes_per_second * memory.forecast->seconds;
    return;
  }
}

std::vector<const Rates::value_type*> largest_first(const Rates& rates) {
  std::vector<const Rates::value_type*> entries;
  for (const auto& entry : rates) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), &Rates::value_type::second);
  return entries;
}

// The sum for each memory and cause stays as it was.
void fold_smallest(Rates& rates) {
  std::size_t frames = 0;
  Rates folded;
  for (const auto* entry : largest_first(rates)) {
    const auto& [stack, rate] = *entry;
    frames += stack.frames.size();
    if (frames <= kMostFrames || stack.frames.empty()) continue;
    folded[{.memory = stack.memory,
            .cause = stack.cause,
            .frames = {{.function = model::kSmallerStacks}},
            .is_own = {false}}] += rate;
    rates.erase(rates.find(stack));
  }
  for (const auto& [stack, rate] : folded) rates[stack] += rate;
}

}  // namespace

ChartBook::FindingKey ChartBook::key_of(const Finding& finding) {
  return {finding.cause, finding.memory, finding.site, finding.stack, finding.remedy};
}

ChartBook::Weight ChartBook::weight_of(const Finding& finding, double bytes_per_step) {
  return {1 + static_cast<int>(finding.severity), bytes_per_step, false, 0};
}

void ChartBook::add_process(const History& history, const model::Timeline& timeline,
                            const std::vector<Finding>& findings, const Portions& portions,
                            const model::Origin& origin) {
  ++process_count_;
  Weight weight;
  for (std::size_t index = 0; index < findings.size(); ++index) {
    if (!names(findings[index], history.process())) continue;
    const double rate = portions.contains(index) ? portions.at(index).bytes_per_step : 0;
    weight = std::max(weight, weight_of(findings[index], rate));
  }
  std::get<2>(weight) = history.is_exact();
  std::get<3>(weight) = peak_of(history.process(), model::kHost);
  if (processes_.size() == kMostProcesses && weight <= processes_.rbegin()->first) return;

  model::ProcessChart chart = chart_process(history, timeline);
  chart.origin = origin;
  for (const auto& [index, portion] : portions) add_forecast(findings[index], portion, chart);
  processes_.emplace(weight, std::move(chart));
  if (processes_.size() > kMostProcesses) processes_.erase(std::prev(processes_.end()));
}

void ChartBook::add_plot(const History& history, const Finding& finding, const Portion& portion,
                         const model::Origin& origin) {
  const Weight weight = weight_of(finding, portion.bytes_per_step);
  FindingKey key = key_of(finding);
  if (const auto kept = plots_.find(key); kept != plots_.end() && kept->second.weight >= weight)
    return;
  auto plot = plot_finding(history, finding, portion);
  if (!plot) return;
  plot->origin = origin;
  plots_[std::move(key)] = {.weight = weight, .plot = std::move(*plot)};
  if (plots_.size() > kMostPlots) {
    plots_.erase(
        std::ranges::min_element(plots_, {}, [](const auto& kept) { return kept.second.weight; }));
  }
}

// Scaled to the finding's rate, which sums only the processes that live at the same time.
void ChartBook::add_growth(const Finding& finding, std::vector<model::StackGrowth>& stacks) {
  if (!finding.has_rate || finding.cause == model::Cause::kCache) return;
  double total = 0;
  for (const model::StackGrowth& growth : stacks) total += growth.bytes_per_step;
  for (auto& [stack, rate] : stacks) {
    if (rate > 0) growth_[std::move(stack)] += finding.bytes_per_step * rate / total;
  }
}

void ChartBook::add(const model::Recording& recording, const model::Diagnosis& diagnosis,
                    const std::string& name) {
  ++recordings_;
  const std::vector<Finding>& findings = diagnosis.findings;
  std::vector<std::vector<model::StackGrowth>> stacks(findings.size());
  for (const model::Timeline* timeline : choose_steps(recording).timelines) {
    const History history(recording, *timeline);
    if (history.size() < 2) continue;
    const auto names_it = [&](const Finding& finding) { return names(finding, history.process()); };
    Portions portions;
    if (std::ranges::any_of(findings, names_it) && can_be_judged(recording, *timeline))
      portions = find_portions(history, findings);
    const model::Origin origin = origin_of(history, name);
    add_process(history, *timeline, findings, portions, origin);
    for (std::size_t index = 0; index < findings.size(); ++index) {
      if (!names_it(findings[index])) continue;
      Portion& portion = portions[index];
      add_plot(history, findings[index], portion, origin);
      std::ranges::move(portion.stacks, std::back_inserter(stacks[index]));
    }
  }
  for (std::size_t index = 0; index < findings.size(); ++index)
    add_growth(findings[index], stacks[index]);
  fold_smallest(growth_);
}

model::Charts ChartBook::charts(const model::Diagnosis& diagnosis) const {
  model::Charts charts{.recordings = recordings_};
  std::size_t values = 0;
  for (const auto& [weight, chart] : processes_) {
    values += values_in(chart);
    if (values > kMostValues && !charts.processes.empty()) break;
    charts.processes.push_back(chart);
  }
  charts.omitted_processes = process_count_ - std::ssize(charts.processes);
  for (const Finding& finding : diagnosis.findings) {
    const auto kept = plots_.find(key_of(finding));
    charts.plots.push_back(kept != plots_.end() ? std::optional(kept->second.plot) : std::nullopt);
  }
  for (const auto* entry : largest_first(growth_))
    charts.growth.push_back({.stack = entry->first, .bytes_per_step = entry->second});
  return charts;
}

}  // namespace ebbline::analysis
