// Runs probe.py when the collector asks, at a point where the interpreter allows any Python code.
#pragma once

#include <span>

#include "agent/runtimes/python/api.h"

namespace ebbline::agent::python {

// What glue.py and probe.py need from the agent.
std::span<Method> probe_methods();

// With the GIL, from a call that Python code has made. Returns -1 if the job has an exception.
int probe_if_wanted();

// From anywhere. A job that marks steps is probed at one, so that two probes see the same phase.
void request_probe_if_wanted(bool at_step);

}  // namespace ebbline::agent::python
