// What `diff` prints for a terminal.
#pragma once

#include <string>

#include "model/comparison.h"
#include "report/text.h"

namespace ebbline::report {

std::string to_text(const model::Comparison& comparison, const std::string& before_name,
                    const std::string& after_name, TextStyle style);

}  // namespace ebbline::report
