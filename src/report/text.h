// The summary for a terminal.
#pragma once

#include <string>

#include "model/diagnosis.h"

namespace ebbline::report {

struct TextStyle {
  bool colour = false;
  bool full_stacks = false;
};

std::string to_text(const model::Diagnosis& diagnosis, const std::string& recording_path,
                    TextStyle style);

}  // namespace ebbline::report
