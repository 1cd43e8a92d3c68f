// Reads the body of a record from the ring. The job can scribble on that, so no size is trusted.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "wire/ring.h"

namespace ebbline::collector {

// Takes a T off the front of a record's body. A body that is too short reads as zeroes.
template <typename T>
T take(wire::Bytes& body) {
  T value{};
  const std::size_t size = std::min(sizeof value, body.size());
  std::memcpy(&value, body.data(), size);
  body = body.subspan(size);
  return value;
}

inline std::string take_text(wire::Bytes& body, std::size_t size) {
  size = std::min(size, body.size());
  std::string text(reinterpret_cast<const char*>(body.data()), size);
  body = body.subspan(size);
  return text;
}

// Takes text up to a zero, or to the end.
inline std::string take_text(wire::Bytes& body) {
  std::string text = take_text(body, std::ranges::find(body, std::byte{0}) - body.begin());
  take<char>(body);
  return text;
}

}  // namespace ebbline::collector
