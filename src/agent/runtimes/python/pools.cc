#include "agent/runtimes/python/pools.h"

namespace ebbline::agent::python {

constinit std::array<std::atomic<PoolBits*>, 1 << 16> g_pool_map{};

namespace {

PoolBits* ensure_region(std::uintptr_t address) {
  PoolBits* bits = region_of(address).load(std::memory_order_acquire);
  if (bits != nullptr) return bits;
  const long memory = syscall(SYS_mmap, nullptr, sizeof(PoolBits), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
  if (memory == -1) return nullptr;
  auto* fresh = reinterpret_cast<PoolBits*>(memory);
  if (region_of(address).compare_exchange_strong(bits, fresh)) return fresh;
  syscall(SYS_munmap, memory, sizeof(PoolBits));
  return bits;
}

}  // namespace

void mark_pools(const void* arena, bool present) {
  const std::uintptr_t start = address_of(arena);
  for (std::uintptr_t pool = (start + kPoolSize - 1) & ~(kPoolSize - 1);
       pool + kPoolSize <= start + kArenaSize; pool += kPoolSize) {
    PoolBits* bits = ensure_region(pool);
    if (bits == nullptr) continue;
    const std::uint64_t bit = std::uint64_t{1} << (pool_number(pool) % 64);
    std::atomic<std::uint64_t>& word = (*bits)[pool_number(pool) / 64];
    present ? word.fetch_or(bit) : word.fetch_and(~bit);
  }
}

}  // namespace ebbline::agent::python
