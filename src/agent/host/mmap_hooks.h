// Hooks for anonymous mappings. The collector keeps the intervals, so these need no lock.
#pragma once

namespace ebbline::agent {

void prepare_mmap_hooks();

}  // namespace ebbline::agent
