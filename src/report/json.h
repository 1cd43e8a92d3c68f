#pragma once

#include <string>

#include "model/comparison.h"

namespace ebbline::report {

// The documents that docs/json.md describes.
std::string to_json(const model::Diagnosis& diagnosis);
std::string to_json(const model::Comparison& comparison);

}  // namespace ebbline::report
