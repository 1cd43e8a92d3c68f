// From a recording to a diagnosis. No input or output happens here.
#pragma once

#include "model/diagnosis.h"
#include "model/recording.h"

namespace ebbline::analysis {

model::Diagnosis diagnose(const model::Recording& recording);

}  // namespace ebbline::analysis
