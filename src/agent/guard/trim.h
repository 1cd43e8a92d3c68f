// Gives the free pages in glibc's heap back to the kernel, when the heap grows around them.
#pragma once

#include <cstdint>

namespace ebbline::agent::guard {

// From a hook that holds no lock. `live` is what the host's blocks add up to.
void trim_if_due(std::int64_t now_ns, std::int64_t live);

void reset_trim();

}  // namespace ebbline::agent::guard
