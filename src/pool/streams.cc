#include "pool/streams.h"

#include <algorithm>
#include <utility>

#include "pool/error.h"

namespace ebbline::pool {

std::uint8_t Streams::quietest_track() const {
  std::array<std::size_t, kTracks> lanes{};
  for (const auto& [stream, lane] : by_stream_) ++lanes[lane->track];
  return std::ranges::min_element(lanes) - lanes.begin();
}

void Streams::look_up(void* stream) {
  Lane* lane = &arena_.shared();
  if (const auto known = by_stream_.find(stream); known != by_stream_.end()) {
    lane = known->second;
  } else if (backend_.is_asynchronous(stream)) {
    std::list<Lane> added(1);
    lane = &added.front();
    lane->stream = stream;
    lane->track = quietest_track();
    by_stream_.emplace(stream, lane);
    lanes_.splice(lanes_.end(), added);
  }
  recent_stream_ = stream;
  recent_ = lane;
}

void Streams::add_use(BlockId id, void* stream) {
  Lane& lane = lane_of(stream);
  Block& block = arena_.blocks()[id];
  if (&lane == block.lane || &lane == &arena_.shared()) return;
  std::list<Use> added{{.block = id, .lane = &lane}};
  std::list<Use>& uses = uses_[id].live;
  if (std::ranges::find(uses, &lane, &Use::lane) != uses.end()) return;
  uses.splice(uses.end(), added);
  ++lane.references;
  block.has_other_streams = true;
}

void Streams::put_back_later(BlockId id) noexcept {
  arena_.blocks()[id].state = State::kPending;
  pending_bytes_ += arena_.blocks()[id].size;
  Uses& entry = uses_.find(id)->second;
  std::list<Use> uses = std::move(entry.live);
  entry.awaited = uses.size();
  while (!uses.empty()) {
    Lane& lane = *uses.front().lane;
    if (lane.is_retired) {
      end_use(uses.front());
      uses.pop_front();
      continue;
    }
    uses.front().epoch = lane.epoch;
    lane.awaited.splice(lane.awaited.end(), uses, uses.begin());
    try {
      mark(lane, false);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the block waits, and poll() tries again
    }
  }
}

void Streams::end_use(const Use& use) noexcept {
  --use.lane->references;
  const auto entry = uses_.find(use.block);
  if (--entry->second.awaited != 0) return;
  uses_.erase(entry);
  pending_bytes_ -= arena_.blocks()[use.block].size;
  // What its own stream had queued at the free is covered by any later epoch too.
  put_back(use.block);
}

bool Streams::mark(Lane& lane, bool hands_over) {
  if (backend_.is_capturing(lane.stream)) return false;
  lane.marks.push_back({backend_.record_fence(lane.stream), lane.epoch, hands_over});
  ++lane.epoch;
  ++fences_;
  lane.is_handing_over |= hands_over;
  return true;
}

void Streams::pass(Lane& lane, std::uint64_t epoch) noexcept {
  for (; !lane.awaited.empty() && lane.awaited.front().epoch <= epoch; lane.awaited.pop_front())
    end_use(lane.awaited.front());
}

void Streams::forget(Lane& lane) noexcept {
  if (!lane.is_retired) by_stream_.erase(lane.stream);
  lane.is_retired = true;
  if (recent_ == &lane) recent_ = nullptr;
}

void Streams::poll() {
  for (Lane& lane : lanes_) {
    if (!lane.awaited.empty() && lane.awaited.back().epoch == lane.epoch) mark(lane, false);
    for (; !lane.marks.empty() && lane.marks.front().fence->is_done(); lane.marks.pop_front()) {
      const Mark& done = lane.marks.front();
      pass(lane, done.epoch);
      if (!done.hands_over) continue;
      arena_.hand_over(lane, done.epoch);
      lane.is_handing_over = false;
    }
  }
  lanes_.remove_if([&](Lane& lane) {
    const bool is_unused = lane.references == 0 && lane.free.empty();
    if (is_unused) forget(lane);
    return is_unused;
  });
}

void Streams::hand_over_inactive(std::uint64_t ticks, const Lane* except) {
  for (Lane& lane : lanes_) {
    // One at a time, so that a block is looked at twice at most before it is shared.
    if (clock_ - lane.last_active >= ticks && &lane != except && !lane.free.empty() &&
        !lane.is_handing_over) {
      mark(lane, true);
    }
  }
}

void Streams::hand_over_resting(const Lane& asking) {
  hand_over_inactive(arena_.reserved() / 2, &asking);
}

void Streams::end_step() {
  hand_over_inactive(clock_ - std::exchange(step_start_, clock_) + 1, nullptr);
}

std::vector<std::shared_ptr<Fence>> Streams::fence_all() {
  std::vector<std::shared_ptr<Fence>> fences;
  for (Lane& lane : lanes_) {
    if ((!lane.free.empty() || !lane.awaited.empty()) && mark(lane, true))
      fences.push_back(lane.marks.back().fence);
  }
  return fences;
}

std::shared_ptr<Fence> Streams::last_fence(void* stream) {
  const auto known = by_stream_.find(stream);
  if (known == by_stream_.end()) return nullptr;
  require(mark(*known->second, false), "a stream cannot be retired while it is being captured");
  return known->second->marks.back().fence;
}

void Streams::retire(void* stream) {
  const auto known = by_stream_.find(stream);
  if (known == by_stream_.end()) return;
  Lane& lane = *known->second;
  pass(lane, kUnlimited);
  arena_.hand_over(lane, kUnlimited);
  lane.marks.clear();
  forget(lane);
  lanes_.remove_if([](const Lane& one) { return one.is_retired && one.references == 0; });
}

bool Streams::can_release(std::uint64_t before_step) const {
  return std::ranges::any_of(
      lanes_, [&](const Lane& lane) { return arena_.can_release(lane, before_step); });
}

}  // namespace ebbline::pool
