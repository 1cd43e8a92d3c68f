// Finds a free block in constant time. As in TLSF, each power of two has 32 bins and two bitmaps
// give the next that is not empty. TLSF skips the bin of the request itself; this looks at a few
// blocks in it, and so comes close to best fit.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "pool/block.h"

namespace ebbline::pool {

class Bins {
 public:
  static constexpr unsigned kPerLevel = 32;
  static constexpr unsigned kLastResort = 62 * kPerLevel;
  static constexpr unsigned kQuickLook = 4;
  static constexpr unsigned kWholeBin = ~0U;

  // A double's exponent and its first five digits are just that.
  static unsigned of(std::uint64_t size) {
    const auto number = static_cast<double>(static_cast<std::int64_t>(size));
    return (std::bit_cast<std::uint64_t>(number) >> 47) - (1023 * kPerLevel);
  }

  bool empty() const { return levels_ == 0; }

  void insert(Blocks& blocks, BlockId id, unsigned bin) {
    blocks[id].bin = bin;
    blocks.push(heads_[bin], id);
    filled_[bin / kPerLevel] |= 1U << (bin % kPerLevel);
    levels_ |= std::uint64_t{1} << (bin / kPerLevel);
  }

  void remove(Blocks& blocks, BlockId id) {
    const unsigned bin = blocks[id].bin;
    blocks.unlink(heads_[bin], id);
    if (heads_[bin] != 0) return;
    filled_[bin / kPerLevel] &= ~(1U << (bin % kPerLevel));
    if (filled_[bin / kPerLevel] == 0) levels_ &= ~(std::uint64_t{1} << (bin / kPerLevel));
  }

  // Looks at up to `reach` blocks in the request's own bin, and in the last resort.
  BlockId find(const Blocks& blocks, std::uint64_t size, unsigned reach) const {
    // Level n holds sizes below 2^(n+1), and most of a forward pass finds nothing that large.
    if (2 * (levels_ & ~(std::uint64_t{1} << (kLastResort / kPerLevel))) > size) {
      const unsigned own = of(size);
      if (const BlockId id = best_in(blocks, own, size, reach); id != 0) return id;
      if (const unsigned bin = next_filled(own + 1); bin < kLastResort) return heads_[bin];
    }
    const BlockId last = heads_[kLastResort];
    return blocks[last].size >= size ? last : best_in(blocks, kLastResort, size, reach);
  }

  // Every block from that size on, and a few smaller ones.
  std::vector<BlockId> list_from(const Blocks& blocks, std::uint64_t size) const {
    std::vector<BlockId> found;
    for (unsigned bin = next_filled(of(size)); bin <= kLastResort; bin = next_filled(bin + 1)) {
      for (BlockId id = heads_[bin]; id != 0; id = blocks[id].next) found.push_back(id);
    }
    return found;
  }

 private:
  static constexpr unsigned kNone = kLastResort + 1;

  unsigned next_filled(unsigned from) const {
    unsigned level = from / kPerLevel;
    std::uint32_t bins = filled_[level] & (~0U << (from % kPerLevel));
    if (bins == 0) {
      const std::uint64_t higher = levels_ & (~std::uint64_t{1} << level);
      if (higher == 0) return kNone;
      level = std::countr_zero(higher);
      bins = filled_[level];
    }
    return (level * kPerLevel) + __builtin_ctz(bins);
  }

  BlockId best_in(const Blocks& blocks, unsigned bin, std::uint64_t size, unsigned reach) const {
    BlockId best = 0;
    for (BlockId id = heads_[bin]; id != 0 && reach != 0; id = blocks[id].next, --reach) {
      if (blocks[id].size == size) return id;
      if (blocks[id].size > size && (best == 0 || blocks[id].size < blocks[best].size)) best = id;
    }
    return best;
  }

  std::uint64_t levels_ = 0;
  std::array<std::uint32_t, 64> filled_{};
  std::array<BlockId, kNone> heads_{};
};

}  // namespace ebbline::pool
