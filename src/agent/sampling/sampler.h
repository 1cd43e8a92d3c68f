// Decides which allocations get a stack, within a budget of time for each size class.
#pragma once

#include <cstddef>
#include <cstdint>

#include "wire/segment.h"

namespace ebbline::agent {

// Called when a cell's countdown has run out. Draws the next one, and may take a stack.
[[gnu::cold, gnu::noinline]] void consider_block(const void* block, unsigned size_class,
                                                 std::size_t size, wire::ClassCell& cell);

// Takes the stack of a block that stands for `weight` blocks of its class.
void sample_block(const void* block, unsigned size_class, std::size_t size, std::uint64_t weight);

struct MappingSite {
  std::uint32_t slot = wire::kNoSite;
  std::uint64_t weight = 0;
};

MappingSite sample_mapping();

// Ends the job's set-up and forgives what it has spent, so that the first steps are sampled
// densely.
void begin_stepping();

// Otherwise done with each capture.
void refresh_runtime();

// Returns once any stack capture that is under way has ended. Not for hooks.
void wait_for_capture();

void reset_sampler();

}  // namespace ebbline::agent
