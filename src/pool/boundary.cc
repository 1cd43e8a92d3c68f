#include "pool/boundary.h"

#include <array>
#include <cstdio>
#include <new>
#include <utility>

#include "pool/pool.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C ABI's name
struct ebbline_pool : ebbline::pool::Pool {
  using Pool::Pool;
};

namespace ebbline::pool {
namespace {

// Of a fixed size, so that a failure can be told when the host has no memory left.
thread_local std::array<char, 2048> t_error;

ebbline_pool_status remember(ebbline_pool_status status, const char* start, const char* end = "") {
  std::snprintf(t_error.data(), t_error.size(), "%s%s", start, end);
  return status;
}

template <typename T>
T& given(T* pointer) {
  require(pointer != nullptr, "a pointer that is needed is null");
  return *pointer;
}

[[gnu::noinline]] ebbline_pool_status allocate_for_another_release(
    ebbline_pool* pool, std::uint64_t size, const ebbline_pool_request* request,
    ebbline_pool_block* block) {
  return guarded([&] { given(pool).allocate(size, read_sized(request), given(block)); });
}

}  // namespace

ebbline_pool_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return remember(error.status, error.what());
  } catch (const std::bad_alloc& error) {
    return remember(EBBLINE_POOL_OUT_OF_MEMORY, "the host is out of memory: ", error.what());
  } catch (const std::exception& error) {
    return remember(EBBLINE_POOL_BACKEND_FAILED, "a callback threw: ", error.what());
  } catch (...) {
    return remember(EBBLINE_POOL_BACKEND_FAILED, "a callback threw");
  }
}

void create_pool(std::unique_ptr<Backend> backend, const ebbline_pool_options* options,
                 ebbline_pool** pool) {
  ebbline_pool*& place = given(pool);
  place = new ebbline_pool(std::move(backend), read_sized(options));
}

}  // namespace ebbline::pool

using namespace ebbline::pool;

const char* ebbline_pool_error() { return t_error.data(); }

void ebbline_pool_destroy(ebbline_pool* pool) { delete pool; }

ebbline_pool_status ebbline_pool_allocate(ebbline_pool* pool, std::uint64_t size,
                                          const ebbline_pool_request* request,
                                          ebbline_pool_block* block) {
  static constexpr ebbline_pool_request kPlain{.struct_size = sizeof kPlain};
  if (request == nullptr) request = &kPlain;
  if (request->struct_size != sizeof *request) [[unlikely]]
    return allocate_for_another_release(pool, size, request, block);
  return guarded([&] { given(pool).allocate(size, *request, given(block)); });
}

ebbline_pool_status ebbline_pool_free(ebbline_pool* pool, ebbline_pool_handle handle) {
  return guarded([&] { given(pool).free(handle); });
}

ebbline_pool_status ebbline_pool_get(ebbline_pool* pool, ebbline_pool_handle handle,
                                     ebbline_pool_block* block) {
  return guarded([&] { given(block) = given(pool).get(handle); });
}

ebbline_pool_status ebbline_pool_free_address(ebbline_pool* pool, void* address) {
  return guarded([&] { given(pool).free(address); });
}

ebbline_pool_status ebbline_pool_get_address(ebbline_pool* pool, void* address,
                                             ebbline_pool_block* block) {
  return guarded([&] { given(block) = given(pool).get(address); });
}

ebbline_pool_status ebbline_pool_label(ebbline_pool* pool, const char* name, std::uint32_t* label) {
  return guarded([&] { given(label) = given(pool).label(&given(name)); });
}

ebbline_pool_status ebbline_pool_record_stream(ebbline_pool* pool, ebbline_pool_handle handle,
                                               void* stream) {
  return guarded([&] { given(pool).record_stream(handle, stream); });
}

ebbline_pool_status ebbline_pool_retire_stream(ebbline_pool* pool, void* stream) {
  return guarded([&] { given(pool).retire_stream(stream); });
}

ebbline_pool_status ebbline_pool_open_scope(ebbline_pool* pool, const char* name,
                                            std::uint32_t flags, ebbline_pool_scope* scope) {
  return guarded([&] {
    ebbline_pool_scope& place = given(scope);
    place = given(pool).open_scope(name, flags);
  });
}

ebbline_pool_status ebbline_pool_close_scope(ebbline_pool* pool, ebbline_pool_scope scope) {
  return guarded([&] { given(pool).close_scope(scope); });
}

ebbline_pool_status ebbline_pool_keep(ebbline_pool* pool, ebbline_pool_handle handle,
                                      ebbline_pool_scope scope) {
  return guarded([&] { given(pool).keep(handle, scope); });
}

ebbline_pool_status ebbline_pool_step(ebbline_pool* pool) {
  return guarded([&] { given(pool).step(); });
}

ebbline_pool_status ebbline_pool_reclaim(ebbline_pool* pool, std::uint32_t flags,
                                         std::uint64_t* released) {
  return guarded([&] {
    require((flags & ~EBBLINE_POOL_RECLAIM_GARBAGE) == 0, "the reclaim has an unknown flag");
    const std::uint64_t bytes = given(pool).reclaim(flags != 0);
    if (released != nullptr) *released = bytes;
  });
}

ebbline_pool_status ebbline_pool_retry(ebbline_pool* pool, int (*call)(void*), void* context) {
  return guarded([&] { given(pool).retry(given(call), context); });
}

ebbline_pool_status ebbline_pool_get_stats(ebbline_pool* pool, ebbline_pool_stats* stats) {
  return guarded([&] {
    const std::size_t size = given(stats).struct_size;
    check_struct_size(size);
    ebbline_pool_stats ours = given(pool).stats();
    ours.struct_size = size;
    std::memset(stats, 0, size);
    std::memcpy(stats, &ours, std::min(size, sizeof ours));
  });
}

ebbline_pool_status ebbline_pool_reset_peaks(ebbline_pool* pool) {
  return guarded([&] { given(pool).reset_peaks(); });
}
