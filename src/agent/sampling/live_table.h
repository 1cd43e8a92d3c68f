// The sampled blocks that are still live, each with its site and the bytes that it stands for.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agent/sampling/site_table.h"
#include "agent/support.h"

namespace ebbline::agent {

inline constexpr unsigned kFilterBits = 18;
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): zero-initialised.
extern constinit std::array<std::atomic<std::uint8_t>, 1 << kFilterBits> g_sample_filter;

// Neighbouring blocks share cache lines of the filter, so a free rarely misses the cache.
inline std::atomic<std::uint8_t>& filter_entry(std::uintptr_t address) {
  return g_sample_filter[((address >> 4) ^ (address >> 20)) & ((1 << kFilterBits) - 1)];
}

inline bool may_be_sampled(const void* block) {
  return filter_entry(address_of(block)).load(std::memory_order_relaxed) != 0;
}

// Call under the sampler's lock.
void insert_sample(const void* block, SiteRef site, std::uint64_t weight_bytes);

// Lock-free. Returns whether the block was sampled.
bool retire_sample(const void* block);

void reset_live_table();

}  // namespace ebbline::agent
