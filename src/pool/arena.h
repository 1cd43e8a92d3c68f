// Cuts segments into blocks and joins them again. Takes memory from the back end, and returns it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "pool/backend.h"
#include "pool/lane.h"

namespace ebbline::pool {

struct Segment {
  ebbline_pool_segment place{};
  std::uint64_t size = 0;  // 0 for an unused slot
  std::uint8_t track = 0;
  std::vector<std::uint64_t> last_used;  // a step for each page, or one for a fixed segment

  std::uint64_t base() const { return reinterpret_cast<std::uintptr_t>(place.address); }
};

class Arena {
 public:
  explicit Arena(Backend& backend);
  Arena(const Arena&) = delete;
  ~Arena();

  Blocks& blocks() { return blocks_; }
  const Segment& segment_of(const Block& block) const { return segments_[block.segment]; }
  // What no stream can still be using.
  Lane& shared() { return shared_; }
  std::uint64_t reserved() const { return reserved_; }
  std::uint64_t growths() const { return growths_; }
  std::uint64_t releases() const { return releases_; }

  // Returns a free block of at least that size which the lane may use, or 0.
  BlockId find(const Lane& lane, std::uint64_t size, unsigned reach) const;
  // These two cut a free block, and need prepared records. The first returns the free block that
  // starts at the alignment, and the second a block that is in no list.
  BlockId skip_to_alignment(BlockId id, std::uint64_t alignment) noexcept;
  BlockId take_front(BlockId id, std::uint64_t size) noexcept;
  // Frees a block into a lane, joined with the neighbours that the lane may use. Returns the whole.
  BlockId put(BlockId id, Lane& lane, std::uint64_t epoch) noexcept;
  // Shares what the lane freed up to that epoch.
  void hand_over(Lane& lane, std::uint64_t epoch);

  // Makes a free block of `size` for the lane, unless that needs more than `room` new bytes.
  bool grow(Lane& lane, std::uint64_t size, std::uint64_t room, std::uint64_t step);
  // Returns shared pages that were last used before that step, until `wanted` bytes are gone.
  void release(std::uint64_t wanted, std::uint64_t before_step);
  bool can_release(const Lane& lane, std::uint64_t before_step) const;
  bool spans_a_page(BlockId id) const;
  void mark_used(const Block& block, std::uint64_t step) noexcept;

 private:
  struct Pages {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };

  bool is_paged() const { return traits_.range_size != 0; }
  bool is_usable(const Block& block, const Lane& lane) const {
    return block.state == State::kFree && (block.lane == &lane || block.lane == &shared_);
  }
  unsigned bin_for(const Block& block) const;
  BlockId split(BlockId id, std::uint64_t size) noexcept;
  void absorb_left(BlockId id) noexcept;
  void file(BlockId id) noexcept {
    blocks_[id].lane->free.insert(blocks_, id, bin_for(blocks_[id]));
  }
  void unfile(BlockId id) noexcept { blocks_[id].lane->free.remove(blocks_, id); }
  void refile(BlockId id) noexcept;

  BlockId add_segment(std::uint64_t preferred, std::uint64_t least);
  bool map_more(Lane& lane, std::uint64_t size, std::uint64_t room, std::uint64_t step);
  void put_fresh(BlockId id, Lane& lane, std::uint64_t step) noexcept;
  Bins& holes_of(BlockId id) { return holes_[segment_of(blocks_[id]).track]; }
  void put_hole(BlockId id) noexcept;
  Pages last_idle_pages(BlockId id, std::uint64_t before_step) const;
  bool release_pages(BlockId id, Pages pages);
  void release_segment(BlockId id) noexcept;

  Backend& backend_;
  const Traits traits_;
  Blocks blocks_;
  std::vector<Segment> segments_;
  std::uint64_t reserved_ = 0;
  std::uint64_t growths_ = 0;
  std::uint64_t releases_ = 0;
  Lane shared_;
  std::array<Bins, kTracks> holes_;
};

// The block at a range's growing end is taken last, whatever its size. Where a block goes then does
// not depend on how much is mapped, so a step that repeats needs no more than it did before.
inline unsigned Arena::bin_for(const Block& block) const {
  const Block& right = blocks_[block.right];
  return right.state == State::kHole && right.right == 0 ? Bins::kLastResort : Bins::of(block.size);
}

inline void Arena::absorb_left(BlockId id) noexcept {
  Block& block = blocks_[id];
  const BlockId gone = block.left;
  const Block& left = blocks_[gone];
  block.address = left.address;
  block.size += left.size;
  block.epoch = std::max(block.epoch, left.epoch);
  block.left = left.left;
  blocks_[left.left].right = id;
  blocks_.give_back(gone);
}

// After a change of size, which often leaves a large block in its bin.
inline void Arena::refile(BlockId id) noexcept {
  const unsigned bin = bin_for(blocks_[id]);
  if (bin == blocks_[id].bin) return;
  unfile(id);
  blocks_[id].lane->free.insert(blocks_, id, bin);
}

// The rest keeps the record, and often its bin.
inline BlockId Arena::take_front(BlockId id, std::uint64_t size) noexcept {
  Block& rest = blocks_[id];
  if (rest.size == size) {
    unfile(id);
    return id;
  }
  const BlockId front_id = blocks_.take();
  Block& front = blocks_[front_id];
  front.address = rest.address;
  front.size = size;
  front.left = rest.left;
  front.right = id;
  front.segment = rest.segment;
  blocks_[rest.left].right = front_id;
  rest.left = front_id;
  rest.address += size;
  rest.size -= size;
  refile(id);
  return front_id;
}

inline BlockId Arena::find(const Lane& lane, std::uint64_t size, unsigned reach) const {
  const BlockId own = lane.free.find(blocks_, size, reach);
  if (shared_.free.empty() || &lane == &shared_) return own;
  const BlockId other = shared_.free.find(blocks_, size, reach);
  return own == 0 || (other != 0 && blocks_[other].bin < blocks_[own].bin) ? other : own;
}

inline BlockId Arena::put(BlockId id, Lane& lane, std::uint64_t epoch) noexcept {
  blocks_[id].epoch = epoch;
  if (const BlockId left = blocks_[id].left; is_usable(blocks_[left], lane)) {
    unfile(left);
    absorb_left(id);
  }
  if (const BlockId right = blocks_[id].right; is_usable(blocks_[right], lane)) {
    absorb_left(right);
    if (blocks_[right].lane == &lane) {
      refile(right);
      return right;
    }
    unfile(right);
    id = right;
  }
  blocks_[id].state = State::kFree;
  blocks_[id].lane = &lane;
  file(id);
  return id;
}

}  // namespace ebbline::pool
