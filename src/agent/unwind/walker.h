// Walks the calling thread's native stack. It needs no frame pointers and takes no loader lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ebbline::agent {

struct NativeFrame {
  std::uintptr_t address;     // a return address, or wire::kTruncatedFrame
  std::uintptr_t stack_end;   // the frame's locals lie below this
  bool is_generated = false;  // it lies in no module
};

// Fills `frames` innermost first, without the agent's own. Call under the sampler's lock.
std::size_t walk_native_stack(std::span<NativeFrame> frames);

// For generated code that cannot be walked. Each stretch of it becomes one frame, which ends where
// the stack holds `entry`, the return address into a stub that `module` has called.
void skip_generated_code(std::uintptr_t entry, std::uintptr_t module);

void reset_walker();

}  // namespace ebbline::agent
