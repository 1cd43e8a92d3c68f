// `--collect`: lets a runtime's collector feel native and device memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "wire/board.h"

namespace ebbline::agent::guard {

// From a hook that holds no lock, after `bytes` were taken. Cheap until memory reaches a new high.
void feel_pressure(std::size_t bytes);

// Tells how near a device is to its limit.
void note_room(std::int64_t left, std::int64_t limit);

// Before a request is refused. Returns true if memory was freed, which is done only where the
// runtime says that it is safe. Otherwise a collection is arranged for later.
bool relieve_for(std::int64_t bytes);

// How a runtime gives memory back. Returns the nanoseconds for which the job stood still, or a
// negative number if it has no such way or may not use it now.
using Relieve = std::int64_t (*)(wire::Relief relief);

bool is_relief_wanted();
// Where the runtime allows a collection. `felt` is what it has allocated since its last one.
void relieve_if_wanted(Relieve relieve, std::int64_t felt = 0);

void reset_pressure();

}  // namespace ebbline::agent::guard
