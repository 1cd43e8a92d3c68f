// Julia: names for the frames of its generated code, and its collector.
#pragma once

#include "agent/interpose/hook.h"

namespace ebbline::agent::julia {

extern const Family kFamily;  // NOLINT(bugprone-dynamic-static-initializers)

// Does nothing unless the program links to libjulia.
void attach();

}  // namespace ebbline::agent::julia
