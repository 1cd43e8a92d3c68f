// OpenCL is reached as a layer of the loader. The same handlers are also interposed, for a loader
// that has no layers; a call that passes through both is counted once.
#pragma once

#include "agent/interpose/hook.h"

namespace ebbline::agent::opencl {

extern const Family kFamily;  // NOLINT(bugprone-dynamic-static-initializers)

}  // namespace ebbline::agent::opencl
