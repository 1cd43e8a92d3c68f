#include "analysis/analysis.h"
#include "cli/commands.h"
#include "cli/exports.h"
#include "model/error.h"
#include "recording/reader.h"
#include "report/json.h"
#include "report/text.h"

namespace ebbline::cli {

int report(const ReportOptions& options) {
  if (options.json && options.recordings.size() > 1) {
    throw Error("--json takes one recording: merging several is not supported yet");
  }
  const report::TextStyle style{.colour = wants_colour(stdout), .full_stacks = options.stacks};
  std::string output;
  Exports exports(options);
  for (const std::string& path : options.recordings) {
    model::Recording recording = recording::read(path);
    for (const std::string& pattern : options.ignored) recording.run.ignored += pattern + "\n";
    const model::Diagnosis diagnosis = analysis::diagnose(recording);
    exports.add(recording, diagnosis, path);
    exports.write(diagnosis);
    if (!output.empty()) output += "\n";
    output += options.json ? report::to_json(diagnosis) : report::to_text(diagnosis, path, style);
  }
  std::fwrite(output.data(), 1, output.size(), stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw_system_error("cannot write the report");
  return 0;
}

}  // namespace ebbline::cli
