#include "agent/runtimes/runtime.h"

#include "agent/runtimes/python/attach.h"

namespace ebbline::agent {

constinit const Runtime* g_runtime = nullptr;

void find_runtime(bool line_buffer_output) { g_runtime = python::find(line_buffer_output); }

}  // namespace ebbline::agent
