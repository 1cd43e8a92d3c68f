#include "pool/error.h"

#include <array>
#include <cstdarg>
#include <cstdio>

namespace ebbline::pool {

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): GCC 12 has no std::format
void fail(ebbline_pool_status status, const char* format, ...) {
  std::array<char, 512> message{};
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  throw Error(status, message.data());
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + (bytes == 1 ? " byte" : " bytes");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= std::uint64_t{1} << 20; bytes >>= 10) ++unit;
  const std::uint64_t tenths = ((bytes * 10) + 512) / 1024;
  const std::string fraction = tenths % 10 != 0 ? "." + std::to_string(tenths % 10) : "";
  return std::to_string(tenths / 10) + fraction + " " + kUnits.at(unit);
}

}  // namespace ebbline::pool
