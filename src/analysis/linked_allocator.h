// An allocator under names of its own, as a Rust program's `#[global_allocator]` is, passes no hook
// but mmap. It is known by the stacks of its mappings.
#pragma once

#include <optional>
#include <string>

#include "analysis/cause.h"

namespace ebbline::analysis {

// "mimalloc in trainer".
std::optional<std::string> find_linked_allocator(const model::Recording& recording,
                                                 const model::Process& process);

void note_linked_allocator(const model::Recording& recording, const model::Process& process,
                           Results& results);

}  // namespace ebbline::analysis
