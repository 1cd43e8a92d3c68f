// Steps that the job marks itself. Each carries the exact counts at that instant.
#pragma once

#include <cstdint>

#include "wire/records.h"

namespace ebbline::agent {

void mark_steps(wire::StepSource source, std::int64_t count);

// For a forked child, which counts its own steps from zero.
void reset_steps();

}  // namespace ebbline::agent
