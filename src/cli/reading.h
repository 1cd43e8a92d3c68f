// From the recordings that a command line names to one diagnosis.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace ebbline::cli {

struct Reading {
  std::vector<std::string> recordings;  // files, or folders of them
  std::vector<std::string> ignored;
  bool redacts = false;
  analysis::Rules rules;
  bool shows_progress = true;
};

// Gets each readable recording, in order and one at a time.
using Visitor =
    std::function<void(const model::Recording&, const model::Diagnosis&, const std::string& path)>;

// Throws Error if none can be read. Otherwise the diagnosis names those that cannot.
model::Diagnosis read_and_diagnose(const Reading& reading, const Visitor& visit = {});

// "job.ebb", or "64 files".
std::string name_recordings(const Reading& reading, const model::Diagnosis& diagnosis);

}  // namespace ebbline::cli
