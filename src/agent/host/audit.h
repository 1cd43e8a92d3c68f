// Asks glibc for its free bytes, over all arenas, and holds our count against its own, because a
// free that bypasses the hooks fakes growth.
#pragma once

#include <cstdint>

namespace ebbline::agent {

// Call under the sampler's lock and outside the allocator.
void audit_allocator_if_due(std::int64_t now_ns);

}  // namespace ebbline::agent
