// Gives each pair of a stack and a size class a slot, and tells the collector what it stands for.
#pragma once

#include <cstdint>

namespace ebbline::agent {

// The slot for the calling thread's stack, or wire::kNoSite. Call under the sampler's lock.
std::uint32_t capture_site(unsigned size_class);

// A slot that no live sample holds may be given to another stack.
void hold_site(std::uint32_t slot);
void release_site(std::uint32_t slot);

void reset_site_table();

}  // namespace ebbline::agent
