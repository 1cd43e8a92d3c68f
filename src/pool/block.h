// The record of one stretch of a segment. Records live on the host, never in the memory itself.
#pragma once

#include <cstdint>
#include <vector>

namespace ebbline::pool {

struct Lane;

// Record 0 stands for "none". It has no size and is never free. Its links may be written to,
// which spares branches.
using BlockId = std::uint32_t;

enum class State : std::uint8_t {
  kSpare,  // a record that is not in use
  kLive,
  kPending,  // freed, but a second stream may still use it
  kFree,
  kHole,  // addresses with no memory behind them
};

struct alignas(64) Block {
  std::uint64_t address = 0;  // the segment's, which may be 0, plus the offset
  std::uint64_t size = 0;
  Lane* lane = nullptr;
  std::uint64_t epoch = 0;  // once free: its lane's when it was freed
  BlockId left = 0;         // neighbours in the segment
  BlockId right = 0;
  BlockId previous = 0;  // neighbours in its bin, its scope or its bucket of addresses
  BlockId next = 0;
  std::uint32_t generation = 0;
  std::uint32_t scope = 0;
  std::uint16_t segment = 0;
  std::uint16_t label = 0;
  std::uint16_t bin = 0;
  State state = State::kSpare;
  bool by_address : 1 = false;
  bool has_other_streams : 1 = false;
};
static_assert(sizeof(Block) == 64);

class Blocks {
 public:
  Block& operator[](BlockId id) { return records_[id]; }
  const Block& operator[](BlockId id) const { return records_[id]; }
  BlockId end() const { return static_cast<BlockId>(records_.size()); }

  // The only call that can fail or move records. It comes before a change, so none is left half
  // made, and provides for the splits of one.
  void prepare() {
    if (!is_prepared()) [[unlikely]]
      extend();
  }
  bool is_prepared() const { return spare_count_ >= kSplitsInOneChange; }

  BlockId take() {
    const BlockId id = spare_;
    spare_ = records_[id].next;
    --spare_count_;
    return id;
  }

  void give_back(BlockId id) {
    records_[id].state = State::kSpare;
    records_[id].next = spare_;
    spare_ = id;
    ++spare_count_;
  }

  void push(BlockId& head, BlockId id) {
    records_[id].previous = 0;
    records_[id].next = head;
    records_[head].previous = id;
    head = id;
  }

  void unlink(BlockId& head, BlockId id) {
    const Block& block = records_[id];
    records_[block.next].previous = block.previous;
    (block.previous != 0 ? records_[block.previous].next : head) = block.next;
  }

 private:
  static constexpr std::uint32_t kSplitsInOneChange = 4;
  static constexpr std::uint32_t kBatch = 64;

  [[gnu::noinline]] void extend() {
    const BlockId first = end();
    if (first + kBatch < first) throw std::bad_alloc();
    records_.resize(first + kBatch);
    for (BlockId id = end(); id-- > first;) give_back(id);
  }

  std::vector<Block> records_{1};
  BlockId spare_ = 0;
  std::uint32_t spare_count_ = 0;
};

}  // namespace ebbline::pool
