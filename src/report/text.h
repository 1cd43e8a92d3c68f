// The summary for a terminal.
#pragma once

#include <string>
#include <string_view>

#include "model/diagnosis.h"

namespace ebbline::report {

struct TextStyle {
  bool colour = false;
  bool full_stacks = false;
};

std::string to_text(const model::Diagnosis& diagnosis, const std::string& recording_path,
                    TextStyle style);

// Names and source lines come from the job, and must not be able to steer a terminal.
std::string printable(std::string_view text);

}  // namespace ebbline::report
