// What the pool needs from a kind of memory.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "ebbline/pool_backend.h"

namespace ebbline::pool {

inline constexpr std::uint64_t kMiB = 1 << 20;
inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();
// Sums of a few sizes cannot overflow.
inline constexpr std::uint64_t kLargestSize = std::uint64_t{1} << 56;

// `unit` is a power of two.
constexpr std::uint64_t round_down(std::uint64_t size, std::uint64_t unit) { return size & -unit; }
constexpr std::uint64_t round_up(std::uint64_t size, std::uint64_t unit) {
  return round_down(size + unit - 1, unit);
}

struct Traits {
  std::string memory;  // as <ebbline/note.h> names it
  std::uint64_t alignment = 256;
  std::uint64_t page_size = 2 * kMiB;
  std::uint64_t largest_segment = kLargestSize;
  // Not 0 where a segment is a range of addresses, whose pages are mapped and unmapped.
  std::uint64_t range_size = 0;
};

struct Capacity {
  std::uint64_t total = kUnlimited;
  std::optional<std::uint64_t> available;
};

// A point in a stream's work. wait() and the destructor may run without the pool's lock.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual bool is_done() = 0;
  virtual void wait() = 0;
};

// Called under the pool's lock. A want of memory is a result, and any other failure is an Error.
// Either way nothing has changed.
class Backend {
 public:
  virtual ~Backend() = default;
  const Traits& traits() const { return traits_; }

  virtual std::optional<ebbline_pool_segment> acquire(std::uint64_t size) = 0;
  virtual void release(ebbline_pool_segment segment, std::uint64_t size) noexcept = 0;
  virtual bool map(ebbline_pool_segment /*segment*/, std::uint64_t /*offset*/,
                   std::uint64_t /*size*/) {
    return false;
  }
  virtual void unmap(ebbline_pool_segment /*segment*/, std::uint64_t /*offset*/,
                     std::uint64_t /*size*/) {}
  virtual Capacity capacity() = 0;

  // Whether work on this stream may outlast a free. Only such streams are passed to the two below.
  virtual bool is_asynchronous(void* /*stream*/) { return false; }
  virtual std::shared_ptr<Fence> record_fence(void* /*stream*/) { return nullptr; }
  // While a stream records a graph, a fence or a wait would break it.
  virtual bool is_capturing(void* /*stream*/) { return false; }

  // Before the pool's end.
  virtual void finish() noexcept {}

 protected:
  Traits traits_;
};

}  // namespace ebbline::pool
