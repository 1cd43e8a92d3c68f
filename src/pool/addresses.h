// Finds a live block by its address. The chains run through the records, so adding one allocates
// nothing.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "pool/block.h"

namespace ebbline::pool {

class Addresses {
 public:
  explicit Addresses(Blocks& blocks) : blocks_(blocks) {}

  // Makes room for one more.
  void prepare() {
    if (count_ < buckets_.size()) return;
    std::vector<BlockId> old(buckets_.size() * 2);
    old.swap(buckets_);
    for (BlockId id : old) {
      while (id != 0) {
        const BlockId next = blocks_[id].next;
        blocks_.push(bucket(blocks_[id].address), id);
        id = next;
      }
    }
  }

  void add(BlockId id) {
    blocks_.push(bucket(blocks_[id].address), id);
    ++count_;
  }

  void remove(BlockId id) {
    blocks_.unlink(bucket(blocks_[id].address), id);
    --count_;
  }

  BlockId find(std::uint64_t address) {
    BlockId id = bucket(address);
    while (id != 0 && blocks_[id].address != address) id = blocks_[id].next;
    return id;
  }

 private:
  BlockId& bucket(std::uint64_t address) {
    // Addresses come at regular strides, which one multiplication does not always scatter.
    std::uint64_t hash = address * 0x9e37'79b9'7f4a'7c15;
    hash = (hash ^ (hash >> 32)) * 0x9e37'79b9'7f4a'7c15;
    return buckets_[hash >> (64 - std::countr_zero(buckets_.size()))];
  }

  Blocks& blocks_;
  std::vector<BlockId> buckets_ = std::vector<BlockId>(64);
  std::size_t count_ = 0;
};

}  // namespace ebbline::pool
