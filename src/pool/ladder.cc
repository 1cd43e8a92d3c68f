// What the pool does when no free block fits, and when idle memory should go back.
#include <algorithm>
#include <utility>

#include "ebbline/note.h"
#include "pool/error.h"
#include "pool/pool.h"

namespace ebbline::pool {
namespace {

constexpr int kMostFullCollections = 16;

// Collectors cannot be entered again from their own finalizers.
thread_local bool t_is_collecting = false;

template <typename Action>
class AtExit {
 public:
  explicit AtExit(Action action) : action_(std::move(action)) {}
  AtExit(const AtExit&) = delete;
  ~AtExit() { action_(); }

 private:
  Action action_;
};

// Anything in the pool may have changed afterwards.
template <typename Call>
auto without(Lock& lock, Call call) {
  lock.unlock();
  const AtExit relock([&] { lock.lock(); });
  return call();
}

}  // namespace

BlockId Pool::grow(const Need& need, std::uint64_t ceiling) {
  const std::uint64_t room = ceiling - std::min(ceiling, arena_.reserved());
  if (!arena_.grow(streams_.lane_of(need.stream), span(need), room, stats_.steps)) {
    return 0;
  }
  stats_.peak_reserved = std::max(stats_.peak_reserved, arena_.reserved());
  passed_soft_limit_ |= arena_.reserved() > pressure_.soft_limit();
  note_reserved();
  return find(need, Bins::kWholeBin);
}

BlockId Pool::find_after_tidying(const Need& need) {
  // What a collection freed on the request's own stream needs no wait.
  if (const BlockId id = find(need, Bins::kWholeBin); id != 0) return id;
  finish_frees();
  if (const BlockId id = find(need, Bins::kWholeBin); id != 0) return id;
  // Idle pages that are too scattered to use can be mapped again in one piece.
  for (const std::uint64_t wanted : {span(need), kUnlimited}) {
    release(wanted);
    pressure_.measure(*backend_, arena_.reserved());
    if (const BlockId id = grow(need, pressure_.easy_ceiling()); id != 0) return id;
  }
  return 0;
}

BlockId Pool::climb(const Need& need) {
  const std::uint64_t largest = backend_->traits().largest_segment;
  if (need.size > pressure_.hard_limit())
    refuse(need, "that alone is over the hard limit of " + size_text(pressure_.hard_limit()));
  if (round_up(span(need), backend_->traits().page_size) > largest)
    refuse(need, "the device allows at most " + size_text(largest) + " in one piece");
  if (streams_.is_capturing(streams_.lane_of(need.stream))) {
    if (const BlockId id = grow(need, pressure_.ceiling()); id != 0) return id;
    refuse(need, obstacle(need) + ", and nothing can be reclaimed while a graph is captured");
  }

  streams_.poll();
  if (const BlockId id = find(need, Bins::kQuickLook); id != 0) return id;
  streams_.hand_over_resting(streams_.lane_of(need.stream));
  pressure_.measure(*backend_, arena_.reserved());
  if (options_.collector != nullptr && pressure_.wants_early_collection(stats_.used + need.size) &&
      collect(EBBLINE_POOL_YOUNG)) {
    pressure_.measure(*backend_, arena_.reserved());
  }
  streams_.poll();
  if (const BlockId id = find(need, Bins::kQuickLook); id != 0) return id;
  if (const BlockId id = grow(need, pressure_.easy_ceiling()); id != 0) return id;

  if (const BlockId id = find_after_tidying(need); id != 0) return id;
  const bool collected = collect_for(need, EBBLINE_POOL_YOUNG);
  if (const BlockId id = collected ? find_after_tidying(need) : 0; id != 0) return id;
  for (int round = 0; collected && round != kMostFullCollections; ++round) {
    const std::uint64_t before = streams_.bytes_ever_taken();
    collect_for(need, EBBLINE_POOL_FULL);
    if (const BlockId id = find_after_tidying(need); id != 0) return id;
    // Another thread may have taken the room that was made, or still be running the finalizers.
    if (streams_.bytes_ever_taken() - before < need.size && waiters_.empty()) break;
  }
  if (pressure_.easy_ceiling() < pressure_.ceiling()) {
    if (const BlockId id = grow(need, pressure_.ceiling()); id != 0) {
      pressure_.tolerate(arena_.reserved());
      return id;
    }
  }
  refuse(need, obstacle(need) + ", even after releasing idle memory" +
                   (collected ? " and a full collection" : ""));
}

void Pool::wait_for(const std::vector<std::shared_ptr<Fence>>& fences) {
  std::shared_lock waiting(waits_);
  without(lock_, [&] {
    const std::shared_lock until_done = std::move(waiting);
    for (const auto& fence : fences) fence->wait();
  });
}

void Pool::finish_frees() {
  // A pending block first returns to its own stream, which then needs a fence too.
  for (int rounds = streams_.pending_bytes() != 0 ? 2 : 1; rounds != 0; --rounds) {
    const auto fences = streams_.fence_all();
    if (!fences.empty()) wait_for(fences);
    streams_.poll();
  }
}

std::uint64_t Pool::release(std::uint64_t wanted, std::uint64_t before_step) {
  const std::uint64_t before = arena_.reserved();
  const AtExit note([&] { note_reserved(); });
  arena_.release(wanted, before_step);
  return before - arena_.reserved();
}

void Pool::release_at_once() noexcept {
  try {
    finish_frees();
    release(kUnlimited);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the free is done, and the next one tries again
  }
}

void Pool::note_reserved() {
  if (registration_.note() != 0) ebbline_note_reserved(registration_.note(), arena_.reserved());
}

bool Pool::collect(int depth) {
  if (options_.collector == nullptr || t_is_collecting) return false;
  ++(depth == EBBLINE_POOL_FULL ? stats_.full_collections : stats_.young_collections);
  t_is_collecting = true;
  const auto start = Pressure::Clock::now();
  const AtExit finish([&] {
    t_is_collecting = false;
    const auto end = Pressure::Clock::now();
    stats_.collection_ns += std::chrono::nanoseconds(end - start).count();
    pressure_.collected(start, end, stats_.used);
  });
  without(lock_, [&] { options_.collector(options_.collector_context, depth); });
  return true;
}

// A thread that makes garbage quickly would take all that each collection frees before a slower one
// is back from its own. So whoever is back first sets blocks aside for those that wait.
bool Pool::collect_for(const Need& need, int depth) {
  const auto own = waiters_.insert(waiters_.end(), {.need = need});
  const AtExit leave([&] {
    if (own->set_aside != 0) streams_.put_back(own->set_aside);
    waiters_.erase(own);
  });
  if (!collect(depth)) return false;
  for (Waiter& waiter : waiters_) {
    const BlockId found = waiter.set_aside == 0 ? find(waiter.need, Bins::kWholeBin) : 0;
    if (found == 0) continue;
    blocks().prepare();
    Lane& lane = streams_.lane_of(waiter.need.stream);
    waiter.set_aside = arena_.take_front(found, span(waiter.need));
    blocks()[waiter.set_aside].state = State::kPending;
    blocks()[waiter.set_aside].lane = &lane;
    streams_.add(lane, 0);
  }
  return true;
}

void Pool::step() {
  const std::scoped_lock guard(lock_);
  end_step();
}

void Pool::end_step() {
  ++stats_.steps;
  streams_.poll();
  streams_.end_step();

  const auto release_older = [&](std::uint64_t before_step, std::uint64_t floor) {
    if (arena_.reserved() <= floor) return;
    // Only then is it worth making the job wait for its device.
    if (streams_.can_release(before_step)) finish_frees();
    release(arena_.reserved() - std::min(floor, arena_.reserved()), before_step);
  };
  if (options_.retention == EBBLINE_POOL_KEEP_NONE) release_older(kUnlimited, 0);
  if (options_.retention == EBBLINE_POOL_KEEP_STEPS && stats_.steps > options_.idle_steps)
    release_older(stats_.steps - options_.idle_steps, 0);
  release_older(kUnlimited, pressure_.soft_limit());
  if (!passed_soft_limit_) pressure_.stop_tolerating();
  passed_soft_limit_ = arena_.reserved() > pressure_.soft_limit();
}

void Pool::retire_stream(void* stream) {
  {
    const std::scoped_lock guard(lock_);
    if (const auto fence = streams_.last_fence(stream)) {
      wait_for({fence});
      streams_.retire(stream);
    }
  }
  const std::scoped_lock after_other_waits(waits_);
}

std::uint64_t Pool::reclaim(bool with_garbage) {
  const std::scoped_lock guard(lock_);
  const std::uint64_t before = arena_.reserved();
  if (with_garbage) collect(EBBLINE_POOL_FULL);
  finish_frees();
  // The collection's own frees may have released some, and other threads may have grown the pool.
  const std::uint64_t released = release(kUnlimited);
  return std::max(released, before - std::min(before, arena_.reserved()));
}

void Pool::retry(int (*call)(void*), void* context) {
  if (call(context) == 0) return;
  const std::scoped_lock guard(lock_);
  const auto succeeds_with_room = [&] {
    finish_frees();
    release(kUnlimited);
    return without(lock_, [&] { return call(context) == 0; });
  };
  if (succeeds_with_room()) return;
  for (const int depth : {EBBLINE_POOL_YOUNG, EBBLINE_POOL_FULL}) {
    if (collect(depth) && succeeds_with_room()) return;
  }
  pressure_.measure(*backend_, arena_.reserved());
  throw Error(EBBLINE_POOL_OUT_OF_MEMORY, "a call outside " + registration_.name() +
                                              " lacks memory, even after a reclaim." + holders());
}

}  // namespace ebbline::pool
