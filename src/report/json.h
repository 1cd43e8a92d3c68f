#pragma once

#include <string>

#include "model/diagnosis.h"

namespace ebbline::report {

// The document that docs/json.md describes.
std::string to_json(const model::Diagnosis& diagnosis);

}  // namespace ebbline::report
