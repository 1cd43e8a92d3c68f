// A lock-free queue of records with many writers and one reader, in shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "wire/records.h"

namespace ebbline::wire {

using Bytes = std::span<const std::byte>;

template <typename T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

// Each may fill more of the ring than the one before. A burst of stacks must leave room for steps,
// and both must leave room for records whose loss would fake growth or hide a failure.
enum class Urgency : std::uint8_t { kOptional, kMeasurement, kRelease };

class Ring {
 public:
  static constexpr std::size_t kWords = 1 << 18;
  static constexpr std::size_t kMaxBodyWords = 1024;
  using Buffer = std::array<std::uint64_t, kMaxBodyWords>;

  struct Record {
    RecordKind kind;
    std::uint32_t tag;
    Bytes body;
  };

  // Never waits: returns false when there is no room. Each part is padded to whole words.
  bool push(Urgency urgency, RecordKind kind, std::uint32_t tag, Bytes first, Bytes second = {}) {
    const std::size_t body = words_in(first) + words_in(second);
    if (body > kMaxBodyWords) return false;
    std::uint64_t start = head_.load(std::memory_order_relaxed);
    do {
      if (!fits(urgency, start + 1 + body)) return false;
    } while (!head_.compare_exchange_weak(start, start + 1 + body, std::memory_order_relaxed));
    copy_in(start + 1, first);
    copy_in(start + 1 + words_in(first), second);
    // Release: pairs with pop(), which takes a non-zero first word to mean a whole record.
    word(start).store(static_cast<std::uint64_t>(kind) | (body << 8) | (std::uint64_t{tag} << 32),
                      std::memory_order_release);
    return true;
  }

  [[nodiscard]] bool has_room(Urgency urgency) const {
    return fits(urgency, head_.load(std::memory_order_relaxed) + kMaxBodyWords);
  }

  // Light blocks and descriptors then get no stack. An import's could fill the ring between two
  // readings, and the model is made next.
  [[nodiscard]] bool is_half_full() const {
    return head_.load(std::memory_order_relaxed) >
           tail_.load(std::memory_order_relaxed) + (kWords / 2);
  }

  // The job can scribble on this memory, so nothing read here is trusted as an index.
  std::optional<Record> pop(Buffer& buffer) {
    const std::uint64_t start = tail_.load(std::memory_order_relaxed);
    const std::uint64_t first = word(start).load(std::memory_order_acquire);
    if (first == 0) return std::nullopt;
    const std::size_t body = std::min<std::size_t>((first >> 8) & 0xffff, kMaxBodyWords);
    word(start).store(0, std::memory_order_relaxed);
    for (std::size_t i = 0; i < body; ++i) {
      buffer[i] = word(start + 1 + i).load(std::memory_order_relaxed);
      word(start + 1 + i).store(0, std::memory_order_relaxed);
    }
    // Release: pairs with fits(), so that writers find these words zeroed.
    tail_.store(start + 1 + body, std::memory_order_release);
    return Record{.kind = static_cast<RecordKind>(first & 0xff),
                  .tag = static_cast<std::uint32_t>(first >> 32),
                  .body = std::as_bytes(std::span(buffer.data(), body))};
  }

 private:
  static std::size_t words_in(Bytes bytes) { return (bytes.size() + 7) / 8; }

  std::atomic<std::uint64_t>& word(std::uint64_t position) { return words_[position % kWords]; }

  [[nodiscard]] bool fits(Urgency urgency, std::uint64_t end) const {
    constexpr std::array<std::uint64_t, 3> kEighths{5, 6, 8};
    const std::uint64_t room = kWords / 8 * kEighths[static_cast<std::size_t>(urgency)];
    return end <= tail_.load(std::memory_order_acquire) + room;
  }

  void copy_in(std::uint64_t position, Bytes bytes) {
    for (std::size_t done = 0; done < bytes.size(); done += 8) {
      std::uint64_t value = 0;
      if (bytes.size() - done >= 8) {
        std::memcpy(&value, &bytes[done], 8);
      } else {
        std::memcpy(&value, &bytes[done], bytes.size() - done);
      }
      word(position++).store(value, std::memory_order_relaxed);
    }
  }

  alignas(64) std::atomic<std::uint64_t> head_;
  alignas(64) std::atomic<std::uint64_t> tail_;
  alignas(64) std::array<std::atomic<std::uint64_t>, kWords> words_;
};

}  // namespace ebbline::wire
