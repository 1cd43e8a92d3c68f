// The files that `report` writes.
#pragma once

#include <string>

#include "cli/commands.h"
#include "model/diagnosis.h"

namespace ebbline::cli {

class Exports {
 public:
  explicit Exports(const ReportOptions& /*options*/) {}

  // Once for each recording, which is dropped afterwards.
  void add(const model::Recording& /*recording*/, const model::Diagnosis& /*diagnosis*/,
           const std::string& /*path*/) {}
  // `diagnosis` is that of all recordings together.
  void write(const model::Diagnosis& /*diagnosis*/) {}
};

}  // namespace ebbline::cli
