// Collects for the guard, at a point where the interpreter allows any Python code.
#pragma once

#include <span>

#include "agent/runtimes/python/api.h"

namespace ebbline::agent::python {

std::span<Method> relief_methods();

// With the GIL, from a call that Python code has made. Returns -1 if the job has an exception.
int relieve_if_wanted();

void request_relief();
void relieve_here(bool is_last_resort);

}  // namespace ebbline::agent::python
