// NumPy's data allocator (PyDataMemAllocator), whose context is a host pool. Null means
// MemoryError. NumPy may call these without the GIL.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "ebbline/pool.h"

namespace {

// From here on glibc's calloc leaves pages untouched too, which sparse arrays rely on.
constexpr std::size_t kLazyZeros = 32 << 20;

ebbline_pool* pool_of(void* context) { return static_cast<ebbline_pool*>(context); }

void zero(char* start, std::size_t size) {
  if (size >= kLazyZeros) {
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::size_t head = -reinterpret_cast<std::uintptr_t>(start) % page;
    const std::size_t pages = (size - head) / page * page;
    if (madvise(start + head, pages, MADV_DONTNEED) == 0) {
      std::memset(start, 0, head);
      std::memset(start + head + pages, 0, size - head - pages);
      return;
    }
  }
  std::memset(start, 0, size);
}

}  // namespace

extern "C" {

EBBLINE_POOL_API void* ebbline_numpy_malloc(void* context, std::size_t size) {
  ebbline_pool_request request{.struct_size = sizeof request, .flags = EBBLINE_POOL_BY_ADDRESS};
  ebbline_pool_block block;
  if (ebbline_pool_label(pool_of(context), "NumPy", &request.label) == EBBLINE_POOL_OK &&
      ebbline_pool_allocate(pool_of(context), std::max<std::size_t>(size, 1), &request, &block) ==
          EBBLINE_POOL_OK) {
    return block.address;
  }
  // NumPy's own error has no place for the cause.
  std::fprintf(stderr, "%s\n", ebbline_pool_error());
  return nullptr;
}

EBBLINE_POOL_API void ebbline_numpy_free(void* context, void* address, std::size_t /*size*/) {
  if (address != nullptr && ebbline_pool_free_address(pool_of(context), address) != EBBLINE_POOL_OK)
    std::fprintf(stderr, "%s\n", ebbline_pool_error());
}

EBBLINE_POOL_API void* ebbline_numpy_calloc(void* context, std::size_t count, std::size_t each) {
  std::size_t size = 0;
  if (__builtin_mul_overflow(count, each, &size)) return nullptr;
  void* address = ebbline_numpy_malloc(context, size);
  if (address != nullptr) zero(static_cast<char*>(address), size);
  return address;
}

EBBLINE_POOL_API void* ebbline_numpy_realloc(void* context, void* address, std::size_t size) {
  if (address == nullptr) return ebbline_numpy_malloc(context, size);
  ebbline_pool_block old;
  if (ebbline_pool_get_address(pool_of(context), address, &old) != EBBLINE_POOL_OK) return nullptr;
  if (size <= old.size && size > old.size / 2) return address;
  // NumPy's text readers grow an array by many small steps, each of which would copy all of it.
  const bool creeps = size > old.size && size - old.size < old.size / 8;
  void* moved = ebbline_numpy_malloc(context, creeps ? old.size + (old.size / 8) : size);
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, address, std::min<std::size_t>(size, old.size));
  ebbline_numpy_free(context, address, old.size);
  return moved;
}
}
