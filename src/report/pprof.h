// The growth by stack as a pprof profile.
#pragma once

#include <string>

#include "model/charts.h"

namespace ebbline::report {

// The bytes of the file, which is compressed. It has one type of sample for each memory.
std::string to_pprof(const model::Diagnosis& diagnosis, const model::Charts& charts);

}  // namespace ebbline::report
