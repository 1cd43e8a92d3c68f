// Blocks are counted by class: first by the heap that they come from, then by usable size.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

namespace ebbline::wire {

inline constexpr unsigned kFirstPythonClass = 216;
inline constexpr unsigned kPythonClasses = 32;
inline constexpr unsigned kMappedClass = 248;
inline constexpr unsigned kClassCount = 256;

// 16 bytes apart below 1 KiB, then four classes for each doubling.
constexpr unsigned malloc_class(std::size_t usable) {
  if (usable < 1024) [[likely]] {
    return static_cast<unsigned>(usable >> 4);
  }
  const auto magnitude = static_cast<unsigned>(std::bit_width(usable)) - 1;
  const auto quarter = static_cast<unsigned>(usable >> (magnitude - 2)) & 3;
  return std::min(64 + (4 * (magnitude - 10)) + quarter, kFirstPythonClass - 1);
}

constexpr std::size_t python_block_size(unsigned size_class) {
  return std::size_t{16} * (size_class - kFirstPythonClass + 1);
}

constexpr bool is_large_class(unsigned size_class) {
  return size_class == kMappedClass ||
         (size_class >= malloc_class(32 << 10) && size_class < kFirstPythonClass);
}

}  // namespace ebbline::wire
