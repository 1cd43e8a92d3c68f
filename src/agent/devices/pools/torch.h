// PyTorch's CUDA caching allocator tells its profiler of every block, whether or not that is on.
// The call goes from libc10_cuda to libc10, so it can be interposed, for libtorch as for Python.
#pragma once

#include "agent/interpose/hook.h"

namespace ebbline::agent::torch {

extern const Family kFamily;  // NOLINT(bugprone-dynamic-static-initializers)

}  // namespace ebbline::agent::torch
