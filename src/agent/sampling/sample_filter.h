// Answers, for each free, whether the block may be a sampled one. A counting filter decides, and
// in front of it stands a summary of 2 KiB, small enough to stay in the processor's cache.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/support.h"

namespace ebbline::agent {

inline constexpr std::uint32_t kFilterCells = 1 << 17;

// Neighbouring blocks share cache lines.
inline std::uint32_t filter_cell(std::uintptr_t address) {
  return ((address >> 4) ^ (address >> 19)) % kFilterCells;
}

// A bit for each eight cells, set where any of them is in use.
class FilterSummary {
 public:
  [[nodiscard]] bool covers(const void* block) const {
    const std::uint32_t cell = filter_cell(address_of(block));
    return (words_[cell / 512].load(std::memory_order_relaxed) & bit(cell)) != 0;
  }
  void set(std::uint32_t cell) { words_[cell / 512].fetch_or(bit(cell)); }
  void clear(std::uint32_t cell) { words_[cell / 512].fetch_and(~bit(cell)); }

 private:
  static std::uint64_t bit(std::uint32_t cell) { return 1ULL << (cell / 8 % 64); }

  std::array<std::atomic<std::uint64_t>, kFilterCells / 512> words_;
};

// A byte for each cell, counting the sampled blocks in it.
class FilterCounts {
 public:
  [[nodiscard]] std::uint8_t at(std::uintptr_t address) const {
    const std::uint32_t cell = filter_cell(address);
    return static_cast<std::uint8_t>(words_[cell / 8].load(std::memory_order_relaxed) >>
                                     (cell % 8 * 8));
  }

  // Returns false if the cell is full. Only one thread may add at a time.
  bool add(std::uintptr_t address, FilterSummary& summary) {
    const std::uint32_t cell = filter_cell(address);
    if (at(address) == UINT8_MAX) return false;
    words_[cell / 8].fetch_add(one_in(cell));
    summary.set(cell);
    return true;
  }

  void remove(std::uintptr_t address, FilterSummary& summary) {
    const std::uint32_t cell = filter_cell(address);
    if (words_[cell / 8].fetch_sub(one_in(cell)) != one_in(cell)) return;
    summary.clear(cell);
    // An add may have come in between. If its block is even freed before this repair, one stale
    // sample remains, until its address is sampled again.
    if (words_[cell / 8].load() != 0) summary.set(cell);
  }

 private:
  static std::uint64_t one_in(std::uint32_t cell) { return 1ULL << (cell % 8 * 8); }

  std::array<std::atomic<std::uint64_t>, kFilterCells / 8> words_;
};

}  // namespace ebbline::agent
