#include "report/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "model/units.h"
#include "report/guard.h"
#include "report/memories.h"
#include "report/names.h"

namespace ebbline::report {
namespace {

using model::Finding;
using model::format_bytes;
using model::format_count;
using model::Frame;
using model::StepSource;

constexpr std::size_t kMostFindings = 8;
constexpr std::size_t kMostCallers = 3;
constexpr std::size_t kMostPids = 8;

std::string sparkline(const std::vector<double>& values) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (values.empty()) return {};
  const auto [low, high] = std::ranges::minmax(values);
  std::string line;
  for (const double value : values) {
    const double share = high > low ? (value - low) / (high - low) : 0;
    line += kBars.at(static_cast<std::size_t>(std::lround(share * (kBars.size() - 1))));
  }
  return line;
}

std::string describe_steps(const model::Steps& steps) {
  const std::string count = format_count(steps.count, "step");
  switch (steps.source) {
    case StepSource::kSeconds: return format_count(steps.count, "second") + " (no steps found)";
    case StepSource::kOutput:
      return fmt::format("{} (found from \"{}\" in the output)", count, steps.counter);
    case StepSource::kOptimizer: return count + " (found from torch.optim)";
    case StepSource::kCall: return count + " (marked by the job)";
    case StepSource::kRegex: return count + " (found from --step)";
  }
  return {};
}

std::string describe_limit(const model::Limit& limit, const std::string& memory) {
  const std::string size = format_bytes(static_cast<double>(limit.bytes));
  if (limit.kind == "ram") return size + " of RAM runs out";
  if (limit.kind == "device") return fmt::format("{} of {} runs out", size, printable(memory));
  if (limit.kind == "guard") return size + " --device-limit is reached";
  if (limit.kind == "cgroup") return size + " cgroup limit is reached";
  if (limit.kind == "shm") return size + " of /dev/shm runs out";
  return fmt::format("limit of {} {} is reached", format_count(limit.bytes), printable(limit.kind));
}

const char* verb_of(const Finding& finding) {
  if (finding.cause == model::Cause::kHandles) return "opened";
  return finding.stack.empty() ? "see" : "allocated";
}

// A forecast is good to three digits at best.
std::int64_t round_forecast(double step) {
  const double unit = std::pow(10, std::max(0.0, std::floor(std::log10(std::max(step, 1.0))) - 2));
  return std::llround(std::round(step / unit) * unit);
}

class Printer : Page {
 public:
  Printer(const model::Diagnosis& diagnosis, TextStyle style)
      : Page(style.colour),
        diagnosis_(diagnosis),
        style_(style),
        unit_(diagnosis.steps.source == StepSource::kSeconds ? "second" : "step") {}

  std::string print(const std::string& recording_path) {
    text += fmt::format("ebbline: {} {}, recorded in {}\n", verdict(),
                        describe_steps(diagnosis_.steps), printable(recording_path));
    if (const auto signal = diagnosis_.run.signal) {
      const char* name = sigabbrev_np(*signal);
      text += fmt::format(
          "ebbline: the job was killed by {}\n",
          name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", *signal));
    }
    const std::size_t count = diagnosis_.findings.size();
    const std::size_t shown = style_.full_stacks ? count : std::min(count, kMostFindings);
    for (std::size_t index = 0; index < shown; ++index) print_finding(diagnosis_.findings[index]);
    if (shown < count) {
      text += fmt::format("\n{} more, which `ebbline report --stacks` lists\n", count - shown);
    }
    print_memories(diagnosis_, style_.full_stacks, *this);
    print_guard(diagnosis_, *this);
    print_limits();
    return text;
  }

 private:
  [[nodiscard]] std::string verdict() const {
    if (diagnosis_.verdict == model::Verdict::kHealthy) return paint(kGreen, "healthy") + " over";
    if (diagnosis_.verdict == model::Verdict::kInconclusive) {
      return paint(kYellow, "inconclusive") + " after";
    }
    const auto problems =
        std::ranges::count(diagnosis_.findings, model::Severity::kProblem, &Finding::severity);
    return paint(kRed, format_count(problems, "problem")) + " in";
  }

  void print_headline(const Finding& finding) {
    const bool is_problem = finding.severity == model::Severity::kProblem;
    std::string claim = printable(finding.claim);
    if (finding.cause == model::Cause::kCache) {
      claim = fmt::format("{} memory grew by {} in {}s {} to {}, and levelled off", finding.memory,
                          paint(kBold, format_bytes(finding.bytes)), unit_,
                          format_count(finding.since_step), format_count(finding.until_step));
    } else if (finding.has_rate) {
      if (claim.empty()) claim = finding.memory + " memory";
      const double rate = finding.bytes_per_step;
      claim +=
          fmt::format(" grows by {} a {} ({} to {}), since {} {}", paint(kBold, format_bytes(rate)),
                      unit_, model::format_in_unit_of(finding.lowest_rate, rate),
                      model::format_in_unit_of(finding.highest_rate, rate), unit_,
                      format_count(finding.since_step));
    }
    text += fmt::format(
        "\n{}  {}{}{}\n", paint(is_problem ? kRed : kYellow, name_of(finding.cause)),
        is_problem                   ? ""
        : finding.ignored_by.empty() ? "(a note) "
                                     : "(ignored) ",
        claim, finding.trend.empty() ? "" : "   " + paint(kCyan, sparkline(finding.trend)));
    if (!finding.forecast) return;
    const auto& [limit, seconds, step] = *finding.forecast;
    text += fmt::format("      at this pace the {} in {}{}\n",
                        describe_limit(limit, finding.memory), model::format_duration(seconds),
                        unit_ == "step" ? ", near step " + format_count(round_forecast(step)) : "");
  }

  void print_places(const Finding& finding) {
    std::vector<Frame> frames;
    if (finding.site) {
      frames.push_back(*finding.site);
      frames.insert(frames.end(), finding.callers.begin(), finding.callers.end());
    } else {
      // The job is all installed code, so its innermost lines are the best lead.
      std::ranges::copy_if(finding.stack, std::back_inserter(frames), &Frame::managed);
      if (frames.empty()) frames = finding.stack;
    }
    frames.resize(std::min(frames.size(), 1 + kMostCallers));
    std::size_t width = 0;
    for (const Frame& frame : frames) width = std::max(width, place_of(frame).size());
    for (const Frame& frame : frames) {
      const bool first = &frame == frames.data();
      const std::string place = printable(place_of(frame));
      const std::string gap(frame.source.empty() ? 0 : width - place_of(frame).size() + 3, ' ');
      row(first ? verb_of(finding) : "called by",
          (first ? paint(kBold, place) : place) + gap + paint(kCyan, printable(frame.source)));
    }
  }

  void print_finding(const Finding& finding) {
    print_headline(finding);
    print_places(finding);
    if (!finding.holder.empty()) {
      row("kept by", fmt::format("{} ({})", paint(kBold, printable(finding.holder)),
                                 printable(finding.holder_state)));
      if (finding.holder_path != finding.holder)
        row("", "reached as " + printable(finding.holder_path));
    }
    if (!finding.library.empty()) row("through", printable(finding.library));
    if (finding.pids != std::vector{diagnosis_.run.pid}) {
      const auto pids = std::span(finding.pids).first(std::min(finding.pids.size(), kMostPids));
      row(finding.pids.size() == 1 ? "process" : "processes",
          fmt::format("{}{}", fmt::join(pids, ", "),
                      pids.size() < finding.pids.size() ? " and more" : ""));
    }
    for (const std::string& line : finding.evidence) {
      row(&line == finding.evidence.data() ? "evidence" : "", printable(line));
    }
    row("fix", printable(finding.remedy));
    if (!finding.guard.empty()) row("guard", printable(finding.guard));
    if (!style_.full_stacks) return;
    for (const Frame& frame : finding.stack) {
      row(&frame == finding.stack.data() ? "stack" : "", printable(place_of(frame)));
    }
  }

  void print_limits() {
    std::string lines;
    for (const std::string& doubt : diagnosis_.doubts) {
      lines += fmt::format("{}  {}\n", paint(kYellow, "in doubt"), printable(doubt));
    }
    for (const std::string& spot : diagnosis_.blind_spots) {
      const auto repeats = [&](const std::string& doubt) { return doubt.starts_with(spot); };
      if (std::ranges::any_of(diagnosis_.doubts, repeats)) continue;
      lines += fmt::format("{}  {}\n", paint(kDim, "not seen"), printable(spot));
    }
    if (!lines.empty()) text += "\n" + lines;
  }

  const model::Diagnosis& diagnosis_;
  TextStyle style_;
  std::string_view unit_;
};

}  // namespace

std::string to_text(const model::Diagnosis& diagnosis, const std::string& recording_path,
                    TextStyle style) {
  return Printer(diagnosis, style).print(recording_path);
}

}  // namespace ebbline::report
