// The routes into the CUDA driver: our exports, dlsym, and both forms of cuGetProcAddress.
#pragma once

#include "agent/interpose/hook.h"

namespace ebbline::agent::cuda {

extern const Family kFamily;  // NOLINT(bugprone-dynamic-static-initializers)

}  // namespace ebbline::agent::cuda
