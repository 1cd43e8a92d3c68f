// What every function of the C ABI shares.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>

#include "pool/backend.h"
#include "pool/error.h"

namespace ebbline::pool {

// Call it while handling an exception.
ebbline_pool_status status_of_exception() noexcept;

template <typename Body>
ebbline_pool_status guarded(Body body) noexcept {
  try {
    body();
    return EBBLINE_POOL_OK;
  } catch (...) {
    return status_of_exception();
  }
}

inline void check_struct_size(std::size_t size) {
  require(size != 0 && size <= 4096 && size % sizeof size == 0,
          "a struct_size is not set to the size of its struct");
}

// Reads a struct from a program that was built with an earlier or a later header. What it lacks is
// zero, and what this release lacks must be.
template <typename Sized>
Sized read_sized(const Sized* given) {
  Sized ours{};
  if (given == nullptr) return ours;
  const std::size_t size = given->struct_size;
  check_struct_size(size);
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(size, sizeof ours);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; }))
    fail(EBBLINE_POOL_UNSUPPORTED, "a field is set that only a later release of the pool knows");
  std::memcpy(&ours, given, known);
  return ours;
}

void create_pool(std::unique_ptr<Backend> backend, const ebbline_pool_options* options,
                 ebbline_pool** pool);

}  // namespace ebbline::pool
