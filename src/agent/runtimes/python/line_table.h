// Finds the source line of a bytecode position, given in code units. 0 means that it has none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ebbline::agent::python {

// CPython 3.10: pairs of a length in bytes and a signed change of line.
inline int line_from_pairs(std::span<const std::uint8_t> table, int line, std::int64_t position) {
  constexpr std::uint8_t kNoLine = 0x80;
  if (position < 0) return line;
  std::int64_t end = 0;
  for (std::size_t i = 0; i + 1 < table.size(); i += 2) {
    end += table[i];
    if (table[i + 1] != kNoLine) line += static_cast<std::int8_t>(table[i + 1]);
    if (2 * position < end) return table[i + 1] == kNoLine ? 0 : line;
  }
  return 0;
}

// Six bits a byte, lowest first, with the sign in the lowest bit of the value.
inline int signed_varint(std::span<const std::uint8_t> bytes) {
  unsigned value = 0;
  for (std::size_t i = 0; i < bytes.size() && i < 5; ++i) {
    value |= (bytes[i] & 0x3fU) << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  const auto magnitude = static_cast<int>(value >> 1);
  return (value & 1) != 0 ? -magnitude : magnitude;
}

// CPython 3.11 and later: only the first byte of an entry has its top bit set.
inline int line_from_locations(std::span<const std::uint8_t> table, int line,
                               std::int64_t position) {
  constexpr int kFirstOneLineForm = 10;
  constexpr int kFirstVarintForm = 13;
  constexpr int kNoLocation = 15;
  if (position < 0) return line;
  std::int64_t end = 0;
  for (std::size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & 0x80) == 0) continue;
    const int form = (table[i] >> 3) & 0x0f;
    end += (table[i] & 7) + 1;
    if (form >= kFirstVarintForm && form != kNoLocation) {
      line += signed_varint(table.subspan(i + 1));
    } else if (form >= kFirstOneLineForm && form != kNoLocation) {
      line += form - kFirstOneLineForm;
    }
    if (position < end) return form == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace ebbline::agent::python
