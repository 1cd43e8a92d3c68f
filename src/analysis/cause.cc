#include "analysis/cause.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "model/units.h"

namespace ebbline::analysis {
namespace {

constexpr int kTrendLength = 10;
constexpr std::size_t kMostSitesNamed = 4;

// The lowest value in each of several equal stretches of the run.
std::vector<double> trend_of(const History& history, const Series& series) {
  const double start = history.step(0);
  const double width = (history.step(history.size() - 1) - start) / kTrendLength;
  std::vector<double> trend;
  for (std::size_t index = 0; index < history.size(); ++index) {
    const auto cell = static_cast<std::size_t>(
        std::min<double>(kTrendLength - 1, (history.step(index) - start) / width));
    if (cell >= trend.size()) trend.resize(cell + 1, series[index]);
    trend[cell] = std::min(trend[cell], series[index]);
  }
  return trend;
}

std::string list_sites(const std::vector<model::Frame>& sites) {
  std::vector<std::string> names;
  for (const model::Frame& site : sites) {
    if (names.size() == kMostSitesNamed) {
      names.push_back(fmt::format("{} more", sites.size() - kMostSitesNamed));
      break;
    }
    names.push_back(site.file.empty()
                        ? site.function
                        : fmt::format("{}:{}", model::base_name(site.file), site.line));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Observation observe(const History& history, const Culprit& culprit, model::Cause cause) {
  const Growth& growth = culprit.growth;
  Observation observation;
  observation.process = &history.process();
  observation.steps_per_second = history.steps_per_second(growth.measured);
  observation.latest_bytes_per_second = growth.latest_rate * observation.steps_per_second;
  observation.headroom = history.gauge(model::kHeadroomGauge).back();

  model::Finding& finding = observation.finding;
  finding.cause = cause;
  finding.pids = {history.process().pid};
  finding.bytes_per_step = growth.rate;
  finding.lowest_rate = std::min(growth.lowest_rate, growth.rate);
  finding.highest_rate = std::max(growth.highest_rate, growth.rate);
  finding.bytes_per_second = growth.rate * observation.steps_per_second;
  finding.count_per_step = culprit.blocks_per_step;
  finding.bytes =
      growth.rate * (history.step(growth.whole.last) - history.step(growth.whole.first));
  finding.since_step = std::llround(std::ceil(history.step(growth.whole.first)));
  finding.until_step = std::llround(std::ceil(history.step(growth.whole.last)));
  finding.trend = trend_of(history, culprit.series);
  if (!culprit.other_sites.empty()) {
    finding.evidence.push_back("the rate includes what grows with it at " +
                               list_sites(culprit.other_sites));
  }
  if (!culprit.blame) {
    finding.evidence.emplace_back(
        "none of the blocks that stayed was sampled, so no line is known");
    return observation;
  }
  const Blame& blame = *culprit.blame;
  observation.key = culprit.keeps_graph ? "autograd graph" : blame.key;
  finding.stack = blame.stack;
  finding.library = blame.library;
  if (!blame.own_frames.empty()) {
    finding.site = blame.own_frames[0];
    finding.callers.assign(blame.own_frames.begin() + 1, blame.own_frames.end());
  }
  return observation;
}

bool is_problem_rate(double bytes_per_step, double bytes_per_second) {
  return bytes_per_step >= model::kMiB ||
         (bytes_per_step >= 128 && bytes_per_second * 86400 >= 256 * model::kMiB);
}

std::string name_of(const model::Process& process) {
  return fmt::format("{} (pid {})", model::base_name(process.executable), process.pid);
}

}  // namespace ebbline::analysis
