// Decides when a freed block is safe for other streams. A free puts no fence on its own stream:
// one is recorded only when another stream wants the memory, and it covers all frees before it.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "pool/arena.h"

namespace ebbline::pool {

class Streams {
 public:
  Streams(Backend& backend, Arena& arena) : backend_(backend), arena_(arena) {}

  // A lane with no references may be gone after any other call here.
  Lane& lane_of(void* stream) {
    if (recent_lane(stream) == nullptr) look_up(stream);
    return *recent_;
  }
  Lane* recent_lane(void* stream) const { return recent_stream_ == stream ? recent_ : nullptr; }

  // Counts a block that was just taken.
  void add(Lane& lane, std::uint64_t size) noexcept {
    ++lane.references;
    lane.last_active = clock_ += size;
  }

  // Frees a block that no second stream uses. Returns the free block that it is now part of.
  BlockId put_back(BlockId id) noexcept {
    Lane& own = *arena_.blocks()[id].lane;
    --own.references;
    own.last_active = clock_;
    Lane& lane = own.is_retired ? arena_.shared() : own;
    return arena_.put(id, lane, lane.epoch);
  }

  void add_use(BlockId id, void* stream);
  // Frees a block once its other streams have passed this point.
  void put_back_later(BlockId id) noexcept;

  // Acts on the fences that are done, without waiting.
  void poll();
  // These start to share the free blocks of streams that rest. One at work keeps its own, since
  // it will want them again, and a stranger's blocks among them would keep them from joining.
  void hand_over_resting(const Lane& asking);
  void end_step();
  // Returns the fences after which all that is now free or pending can be shared.
  std::vector<std::shared_ptr<Fence>> fence_all();

  // Null if the pool does not know the stream.
  std::shared_ptr<Fence> last_fence(void* stream);
  // Once that fence is done.
  void retire(void* stream);

  bool is_capturing(const Lane& lane) {
    return &lane != &arena_.shared() && backend_.is_capturing(lane.stream);
  }
  bool can_release(std::uint64_t before_step) const;
  std::uint64_t pending_bytes() const { return pending_bytes_; }
  std::uint64_t bytes_ever_taken() const { return clock_; }
  std::uint64_t fences() const { return fences_; }
  std::uint64_t count() const { return by_stream_.size(); }

 private:
  struct Uses {
    std::list<Use> live;  // moved to their lanes by the free, which then needs no allocation
    std::size_t awaited = 0;
  };

  void look_up(void* stream);
  bool mark(Lane& lane, bool hands_over);
  void hand_over_inactive(std::uint64_t ticks, const Lane* except);
  std::uint8_t quietest_track() const;
  void pass(Lane& lane, std::uint64_t epoch) noexcept;
  void end_use(const Use& use) noexcept;
  void forget(Lane& lane) noexcept;

  Backend& backend_;
  Arena& arena_;
  void* recent_stream_ = nullptr;
  Lane* recent_ = nullptr;
  std::list<Lane> lanes_;
  std::unordered_map<void*, Lane*> by_stream_;  // all but the retired
  std::unordered_map<BlockId, Uses> uses_;
  std::uint64_t pending_bytes_ = 0;
  std::uint64_t fences_ = 0;
  std::uint64_t clock_ = 0;  // bytes ever allocated; it may wrap
  std::uint64_t step_start_ = 0;
};

}  // namespace ebbline::pool
