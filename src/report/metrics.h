#pragma once

#include <string>

#include "model/diagnosis.h"

namespace ebbline::report {

// In Prometheus's text format, version 0.0.4. docs/watching.md lists the series.
std::string to_metrics(const model::Diagnosis& diagnosis);

}  // namespace ebbline::report
