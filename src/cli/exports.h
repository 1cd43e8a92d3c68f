// The files that `report` writes.
#pragma once

#include <string>

#include "analysis/chart_book.h"
#include "cli/commands.h"

namespace ebbline::cli {

class Exports {
 public:
  // Throws Error if a file could not be written, or would take the place of a recording.
  explicit Exports(const ReportOptions& options);

  // Once for each recording, which is dropped afterwards.
  void add(const model::Recording& recording, const model::Diagnosis& diagnosis,
           const std::string& path);
  // `diagnosis` is that of all recordings together. Each file is replaced whole, or not at all.
  void write(const model::Diagnosis& diagnosis) const;

 private:
  [[nodiscard]] bool is_wanted() const { return !html_path_.empty() || !pprof_path_.empty(); }

  std::string html_path_;
  std::string pprof_path_;
  analysis::ChartBook book_;
};

}  // namespace ebbline::cli
