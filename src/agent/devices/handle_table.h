// A lock-free map from keys to small values. A key that finds its bucket full goes to the next,
// larger level, so nothing ever moves. Callers never insert and remove one key at the same time.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "agent/support.h"

namespace ebbline::agent {

template <typename Value>
class HandleTable {
 public:
  // Keys below this mark the state of a place.
  static constexpr std::uint64_t kLowestKey = 2;

  bool insert(std::uint64_t key, const Value& value) {
    for (unsigned level = 0; level < kLevels; ++level) {
      if (ensure_mapped(levels_[level], buckets_in(level) * sizeof(Bucket)) == nullptr) break;
      Bucket& bucket = *bucket_of(key, level);
      for (unsigned way = 0; way < kWays; ++way) {
        if (!claim(bucket, way, kEmpty)) continue;
        bucket.values[way] = value;
        bucket.keys[way].store(key, std::memory_order_release);
        return true;
      }
    }
    return false;
  }

  // Valid until the key is taken.
  Value* find(std::uint64_t key) {
    const auto [bucket, way] = locate(key);
    return bucket != nullptr ? &bucket->values[way] : nullptr;
  }

  std::optional<Value> take(std::uint64_t key) {
    const auto [bucket, way] = locate(key);
    if (bucket == nullptr || !claim(*bucket, way, key)) return std::nullopt;
    const Value value = bucket->values[way];
    bucket->keys[way].store(kEmpty, std::memory_order_release);
    return value;
  }

  // A value that another thread is replacing may be seen torn, so read it only to select.
  template <typename Visit>
  void for_each(Visit visit) {
    for (unsigned level = 0; level < kLevels; ++level) {
      Bucket* buckets = levels_[level].load(std::memory_order_acquire);
      if (buckets == nullptr) return;
      for (Bucket& bucket : std::span(buckets, buckets_in(level))) {
        for (unsigned way = 0; way < kWays; ++way) {
          const std::uint64_t key = bucket.keys[way].load(std::memory_order_acquire);
          if (key >= kLowestKey) visit(key, bucket.values[way]);
        }
      }
    }
  }

  // Only while no other thread uses the table.
  void clear() {
    for (unsigned level = 0; level < kLevels; ++level) {
      if (Bucket* buckets = levels_[level].exchange(nullptr)) {
        syscall(SYS_munmap, buckets, buckets_in(level) * sizeof(Bucket));
      }
    }
  }

 private:
  static constexpr std::uint64_t kEmpty = 0;
  static constexpr std::uint64_t kBusy = 1;
  static constexpr unsigned kWays = 8;
  static constexpr unsigned kLevels = 7;

  struct Bucket {
    std::array<std::atomic<std::uint64_t>, kWays> keys;
    std::array<Value, kWays> values;
  };

  static constexpr std::size_t buckets_in(unsigned level) {
    return std::size_t{128} << (2 * level);
  }

  // Acquire: pairs with the release of the place's last owner.
  static bool claim(Bucket& bucket, unsigned way, std::uint64_t expected) {
    return bucket.keys[way].load(std::memory_order_relaxed) == expected &&
           bucket.keys[way].compare_exchange_strong(expected, kBusy, std::memory_order_acquire);
  }

  Bucket* bucket_of(std::uint64_t key, unsigned level) {
    Bucket* buckets = levels_[level].load(std::memory_order_acquire);
    return buckets != nullptr ? buckets + ((mix(level, key) >> 32) % buckets_in(level)) : nullptr;
  }

  std::pair<Bucket*, unsigned> locate(std::uint64_t key) {
    for (unsigned level = 0; level < kLevels; ++level) {
      Bucket* bucket = bucket_of(key, level);
      if (bucket == nullptr) break;
      for (unsigned way = 0; way < kWays; ++way) {
        if (bucket->keys[way].load(std::memory_order_acquire) == key) return {bucket, way};
      }
    }
    return {};
  }

  std::array<std::atomic<Bucket*>, kLevels> levels_;
};

}  // namespace ebbline::agent
