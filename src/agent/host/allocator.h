// The allocator that the job would use without us, and the counted calls into it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/session.h"

namespace ebbline::agent {

// Says how far the job's allocator can be counted. Not for hooks.
Mode inspect_allocator();

// The load address of the module whose malloc we forward to.
std::uintptr_t allocator_module();

void* counted_malloc(std::size_t size) noexcept;
void* counted_memalign(std::size_t alignment, std::size_t size) noexcept;
void counted_free(void* block) noexcept;

}  // namespace ebbline::agent
