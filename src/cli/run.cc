#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "analysis/analysis.h"
#include "cli/commands.h"
#include "model/error.h"
#include "recording/reader.h"
#include "report/text.h"

namespace ebbline::cli {
namespace {

// "ebbline-train-4711.ebb" for `python train.py`: a script says more than its interpreter.
std::string default_recording_path(const std::vector<std::string>& command) {
  const auto script = std::ranges::find_if(command, [](const std::string& word) {
    return word.ends_with(".py") || word.ends_with(".sh") || word.ends_with(".jl");
  });
  std::string name = std::filesystem::path(script != command.end() ? *script : command[0]).stem();
  std::erase_if(name, [](unsigned char byte) {
    return std::isalnum(byte) == 0 && byte != '_' && byte != '-';
  });
  const std::string stem = fmt::format("ebbline-{}-{}", name.substr(0, 64), getpid());
  // Containers give each run the same pid.
  std::string path = stem + ".ebb";
  for (int copy = 2; access(path.c_str(), F_OK) == 0; ++copy)
    path = fmt::format("{}-{}.ebb", stem, copy);
  return path;
}

}  // namespace

int run(collector::JobOptions options) {
  if (options.command.empty())
    throw Error("no command to run; try: ebbline run -- python train.py");
  if (options.recording_path.empty())
    options.recording_path = default_recording_path(options.command);
  options.before_start = [] { say("watching host and devices"); };
  const collector::JobResult result = collector::run_job(options);

  // Whatever goes wrong from here on, the exit code is the job's.
  try {
    model::Diagnosis diagnosis = analysis::diagnose(recording::read(options.recording_path));
    if (!result.recording_trouble.empty()) {
      diagnosis.doubts.push_back("the rest of the job was not recorded: " +
                                 result.recording_trouble);
      diagnosis.verdict = std::max(diagnosis.verdict, model::Verdict::kInconclusive);
    }
    const report::TextStyle style{.colour = wants_colour(stderr)};
    std::fputs(report::to_text(diagnosis, options.recording_path, style).c_str(), stderr);
  } catch (const std::exception& error) {
    say(fmt::format("no summary: {}", error.what()));
  }
  return result.exit_code;
}

}  // namespace ebbline::cli
