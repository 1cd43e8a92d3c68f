// Failures are exceptions inside the library, and become a status at its C boundary.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "ebbline/pool.h"

namespace ebbline::pool {

struct Error : std::runtime_error {
  Error(ebbline_pool_status code, const std::string& message)
      : std::runtime_error(message), status(code) {}
  ebbline_pool_status status;
};

[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void fail(ebbline_pool_status status,
                                                             const char* format, ...);

inline void require(bool condition, const char* complaint) {
  if (!condition) [[unlikely]]
    fail(EBBLINE_POOL_INVALID_ARGUMENT, "%s", complaint);
}

// "1.5 GiB"
std::string size_text(std::uint64_t bytes);

}  // namespace ebbline::pool
