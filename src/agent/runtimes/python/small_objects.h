// Counts the blocks of pymalloc, CPython's allocator for objects of up to 512 bytes.
#pragma once

namespace ebbline::agent::python {

// Call before the interpreter starts, so that every arena is known.
bool hook_small_objects();

// PYTHONMALLOC and -X dev replace the allocators during start-up. Call under the GIL.
void rehook_small_objects();

}  // namespace ebbline::agent::python
