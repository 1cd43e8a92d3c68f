#include "agent/runtimes/python/pools.h"

namespace ebbline::agent::python {

constinit std::array<std::atomic<PoolBits*>, 1 << 16> g_pool_map{};

void mark_pools(const void* arena, bool present) {
  const std::uintptr_t start = address_of(arena);
  for (std::uintptr_t pool = (start + kPoolSize - 1) & ~(kPoolSize - 1);
       pool + kPoolSize <= start + kArenaSize; pool += kPoolSize) {
    PoolBits* bits = ensure_mapped(region_of(pool));
    if (bits == nullptr) continue;
    const std::uint64_t bit = std::uint64_t{1} << (pool_number(pool) % 64);
    std::atomic<std::uint64_t>& word = (*bits)[pool_number(pool) / 64];
    present ? word.fetch_or(bit) : word.fetch_and(~bit);
  }
}

}  // namespace ebbline::agent::python
