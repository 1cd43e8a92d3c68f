// The hooks are never removed: tracemalloc may have wrapped them since.
#include "agent/runtimes/python/small_objects.h"

#include <array>

#include "agent/counting.h"
#include "agent/support.h"

namespace ebbline::agent::python {
namespace {

// PyMemAllocatorEx and PyObjectArenaAllocator.
struct Allocator {
  void* context;
  void* (*malloc)(void*, std::size_t);
  void* (*calloc)(void*, std::size_t, std::size_t);
  void* (*realloc)(void*, void*, std::size_t);
  void (*free)(void*, void*);
};
struct ArenaAllocator {
  void* context;
  void* (*allocate)(void*, std::size_t);
  void (*free)(void*, void*, std::size_t);
};

constexpr int kMemDomain = 1;
constexpr int kObjectDomain = 2;
constexpr std::size_t kArenaSize = 1 << 20;
constexpr unsigned kPoolBits = 14;
constexpr std::uintptr_t kPoolSize = 1 << kPoolBits;
constexpr std::uintptr_t kPoolSizeIndex = 36;

void (*g_get_allocator)(int, Allocator*);
void (*g_set_allocator)(int, Allocator*);
std::array<Allocator, 3> g_next;
ArenaAllocator g_next_arenas;
std::atomic<bool> g_has_arenas;
std::atomic<bool> g_hook_reached;

// One bit for each 16 KiB of address space, set where pymalloc has a pool. It tells pymalloc's
// blocks from the larger ones that it passes on to malloc, which are counted there.
using PoolBits = std::array<std::atomic<std::uint64_t>, (1ULL << (32 - kPoolBits)) / 64>;
std::array<std::atomic<PoolBits*>, 1 << 16> g_pool_map;

std::atomic<PoolBits*>& region_of(std::uintptr_t address) {
  return g_pool_map[static_cast<std::uint16_t>(address >> 32)];
}
std::uint32_t pool_number(std::uintptr_t address) {
  return static_cast<std::uint32_t>(address) >> kPoolBits;
}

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

bool in_pool(const void* block) {
  const std::uintptr_t address = address_of(block);
  const PoolBits* bits = region_of(address).load(std::memory_order_acquire);
  if (bits == nullptr) return false;
  const std::uint64_t word = (*bits)[pool_number(address) / 64].load(std::memory_order_relaxed);
  return ((word >> (pool_number(address) % 64)) & 1) != 0;
}

unsigned size_index(const void* block) {
  return load<std::uint32_t>((address_of(block) & ~(kPoolSize - 1)) + kPoolSizeIndex) %
         wire::kPythonClasses;
}
unsigned class_of(unsigned index) { return wire::kFirstPythonClass + index; }
std::size_t size_of(unsigned index) { return (index + 1) * std::size_t{16}; }

[[gnu::always_inline]] inline void* count_new(void* block) {
  if (in_pool(block) && watching()) [[likely]] {
    const unsigned index = size_index(block);
    count_allocation(block, class_of(index), size_of(index));
  }
  return block;
}

// Each hook keeps the context of the allocator beneath it, so a thread that reads the table
// while it changes still passes the right one.
template <int kDomain>
struct Hooks {
  static void* malloc(void* context, std::size_t size) {
    return count_new(g_next[kDomain].malloc(context, size));
  }

  static void* calloc(void* context, std::size_t count, std::size_t size) {
    g_hook_reached.store(true, std::memory_order_relaxed);
    return count_new(g_next[kDomain].calloc(context, count, size));
  }

  static void* realloc(void* context, void* block, std::size_t size) {
    if (!in_pool(block) || !watching()) {
      return count_new(g_next[kDomain].realloc(context, block, size));
    }
    const unsigned index = size_index(block);
    count_free(block, class_of(index), size_of(index));
    void* moved = g_next[kDomain].realloc(context, block, size);
    count_new(moved != nullptr ? moved : block);
    return moved;
  }

  static void free(void* context, void* block) {
    if (in_pool(block) && watching()) [[likely]] {
      const unsigned index = size_index(block);
      count_free(block, class_of(index), size_of(index));
    }
    g_next[kDomain].free(context, block);
  }

  static void install() {
    g_get_allocator(kDomain, &g_next[kDomain]);
    Allocator hooks{.context = g_next[kDomain].context,
                    .malloc = malloc,
                    .calloc = calloc,
                    .realloc = realloc,
                    .free = free};
    g_set_allocator(kDomain, &hooks);
  }
};

void install_hooks() {
  Hooks<kMemDomain>::install();
  Hooks<kObjectDomain>::install();
}

// The interpreter also takes its frame stacks from here, in smaller pieces.
void* allocate_arena(void* context, std::size_t size) {
  const InsideAllocator inside;
  void* arena = g_next_arenas.allocate(context, size);
  if (arena != nullptr && size == kArenaSize) {
    const KeepErrno keep_errno;
    g_has_arenas.store(true, std::memory_order_relaxed);
    mark_pools(arena, true);
  }
  return arena;
}

void free_arena(void* context, void* arena, std::size_t size) {
  const InsideAllocator inside;
  if (arena != nullptr && size == kArenaSize) mark_pools(arena, false);
  g_next_arenas.free(context, arena, size);
}

}  // namespace

bool hook_small_objects() {
  void (*get_arenas)(ArenaAllocator*) = nullptr;
  void (*set_arenas)(ArenaAllocator*) = nullptr;
  if (!look_up(RTLD_DEFAULT, "PyMem_GetAllocator", g_get_allocator) ||
      !look_up(RTLD_DEFAULT, "PyMem_SetAllocator", g_set_allocator) ||
      !look_up(RTLD_DEFAULT, "PyObject_GetArenaAllocator", get_arenas) ||
      !look_up(RTLD_DEFAULT, "PyObject_SetArenaAllocator", set_arenas)) {
    return false;
  }
  get_arenas(&g_next_arenas);
  ArenaAllocator hooks{
      .context = g_next_arenas.context, .allocate = allocate_arena, .free = free_arena};
  set_arenas(&hooks);
  install_hooks();
  return true;
}

void rehook_small_objects() {
  // Only a call can tell whether the hooks still lie beneath someone else's.
  Allocator top{};
  g_get_allocator(kObjectDomain, &top);
  g_hook_reached.store(false, std::memory_order_relaxed);
  top.free(top.context, top.calloc(top.context, 1, 1));
  if (!g_hook_reached.load(std::memory_order_relaxed) && g_has_arenas.load()) install_hooks();
}

}  // namespace ebbline::agent::python
