#include "report/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "model/units.h"
#include "report/guard.h"
#include "report/memories.h"
#include "report/names.h"
#include "report/wording.h"

namespace ebbline::report {
namespace {

using model::Finding;
using model::Frame;

constexpr std::size_t kMostFindings = 8;
constexpr std::size_t kMostCallers = 3;
constexpr std::size_t kMostPids = 8;

class Printer : Page {
 public:
  Printer(const model::Diagnosis& diagnosis, TextStyle style)
      : Page(style.colour), diagnosis_(diagnosis), style_(style) {}

  std::string print(const std::string& recording_path) {
    text += fmt::format("ebbline: {}, recorded in {}\n", describe_verdict(diagnosis_, *this),
                        printable(recording_path));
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
  void print_headline(const Finding& finding) {
    const bool is_problem = finding.severity == model::Severity::kProblem;
    text +=
        fmt::format("\n{}  {}{}{}\n", paint(is_problem ? kRed : kYellow, name_of(finding.cause)),
                    is_problem                   ? ""
                    : finding.ignored_by.empty() ? "(a note) "
                                                 : "(ignored) ",
                    describe_claim(finding, diagnosis_.steps, *this),
                    finding.trend.empty() ? "" : "   " + paint(kCyan, sparkline(finding.trend)));
    if (finding.forecast) text += "      " + describe_forecast(finding, diagnosis_.steps) + "\n";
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
};

}  // namespace

std::string to_text(const model::Diagnosis& diagnosis, const std::string& recording_path,
                    TextStyle style) {
  return Printer(diagnosis, style).print(recording_path);
}

}  // namespace ebbline::report
