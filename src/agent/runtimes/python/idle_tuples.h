// CPython keeps up to 2,000 dead tuples of each length for reuse, and `tuple(generator)` adds one
// with each call. In PyTorch that looks like a leak for thousands of steps, so these blocks are
// taken out of the counts. Its other free lists are too short to matter.
#pragma once

namespace ebbline::agent::python {

// Call under the GIL. Where the lists cannot be found, the other two functions do nothing.
void find_idle_tuples(int minor_version);

// Needs no GIL.
void count_idle_tuples();

// Call under the GIL. Drops the samples of idle tuples, so that their lines are not blamed.
void retire_idle_tuples();

}  // namespace ebbline::agent::python
