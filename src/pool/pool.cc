#include "pool/pool.h"

#include <algorithm>
#include <cinttypes>
#include <limits>
#include <utility>

#include "ebbline/note.h"
#include "pool/error.h"

namespace ebbline::pool {
namespace {

// Out of line, to keep the quick paths short.
[[gnu::noinline]] void note_allocation(int pool, BlockId id, std::uint64_t size) {
  ebbline_note_alloc(pool, id, size);
}
[[gnu::noinline]] void note_free(int pool, BlockId id) { ebbline_note_free(pool, id); }

}  // namespace

Pool::Pool(std::unique_ptr<Backend> backend, const ebbline_pool_options& options)
    : backend_(std::move(backend)),
      granule_(backend_->traits().alignment),
      options_(options),
      pressure_(options, backend_->traits()),
      registration_(lock_, options.name, backend_->traits().memory),
      generations_(registration_.number()),
      scopes_(registration_.number()),
      arena_(*backend_),
      addresses_(arena_.blocks()),
      streams_(*backend_, arena_) {
  require(options.retention <= EBBLINE_POOL_KEEP_NONE, "the retention is none of the three");
  require((options.retention == EBBLINE_POOL_KEEP_STEPS) == (options.idle_steps != 0),
          "idle steps must be given with the retention that counts them, and only with it");
  require((options.flags & ~EBBLINE_POOL_OVERSUBSCRIBE) == 0, "the options have an unknown flag");
}

Pool::~Pool() {
  const int note = registration_.note();
  for (BlockId id = 1; note != 0 && id != blocks().end(); ++id) {
    if (blocks()[id].state == State::kLive) ebbline_note_free(note, id);
  }
  ebbline_note_reserved(note, 0);
}

void Pool::check(std::uint64_t size, const ebbline_pool_request& request) const {
  require(size != 0, "a block cannot have a size of zero");
  if (size > kLargestSize) {
    fail(EBBLINE_POOL_INVALID_ARGUMENT,
         "a size of %" PRIu64 " bytes is beyond any memory: was it negative, or did it overflow?",
         size);
  }
  const std::uint64_t page = backend_->traits().page_size;
  if ((request.alignment & (request.alignment - 1)) != 0 || request.alignment > page) {
    fail(EBBLINE_POOL_INVALID_ARGUMENT,
         "an alignment of %" PRIu64 " is not a power of two up to %s", request.alignment,
         size_text(page).c_str());
  }
  require(request.label < labels_.size(), "the label is not one of this pool's");
  require((request.flags & ~EBBLINE_POOL_BY_ADDRESS) == 0, "the request has an unknown flag");
  require(request.flags == 0 || request.scope <= EBBLINE_POOL_NO_SCOPE,
          "a block that is freed by its address cannot be in a scope");
}

// Most requests end here, and pay for nothing that they do not use.
[[gnu::flatten]] void Pool::allocate(std::uint64_t size, const ebbline_pool_request& request,
                                     ebbline_pool_block& block) {
  lock_.lock();
  Lane* lane = streams_.recent_lane(request.stream);
  const bool is_plain = (request.alignment | request.label | request.flags) == 0 &&
                        size - 1 < kLargestSize && scopes_.is_surely_none(request.scope);
  if (is_plain && lane != nullptr && blocks().is_prepared() && streams_.pending_bytes() == 0) {
    const std::uint64_t rounded = round_up(size, granule_);
    if (const BlockId found = arena_.find(*lane, rounded, Bins::kQuickLook); found != 0) {
      begin_block(arena_.take_front(found, rounded), *lane, {}, block);
      lock_.unlock();
      return;
    }
  }
  allocate_any(size, request, block);
}

// Takes over the held lock.
[[gnu::noinline, gnu::flatten]] void Pool::allocate_any(std::uint64_t size,
                                                        const ebbline_pool_request& request,
                                                        ebbline_pool_block& block) {
  const std::scoped_lock guard(std::adopt_lock, lock_);
  check(size, request);
  const Need need{.size = round_up(size, granule_),
                  .alignment = std::max(request.alignment, granule_),
                  .stream = request.stream};
  const auto prepare = [&] {
    const bool by_address = request.flags != 0;
    if (by_address) addresses_.prepare();
    return Owner{.scope = by_address ? 0 : scopes_.resolve(request.scope),
                 .label = static_cast<std::uint16_t>(request.label),
                 .by_address = by_address};
  };
  Owner owner = prepare();
  // Blocks that came back late would lie in the way of the next step's.
  if (streams_.pending_bytes() != 0) streams_.poll();
  BlockId id = find(need, Bins::kQuickLook);
  if (id == 0) {
    id = climb(need);
    // The lock may have been dropped, and the scope closed.
    owner = prepare();
  }
  require(!owner.by_address || arena_.segment_of(blocks()[id]).base() != 0,
          "this memory has no addresses");
  blocks().prepare();
  Lane& lane = streams_.lane_of(need.stream);
  if (need.alignment != granule_) id = arena_.skip_to_alignment(id, need.alignment);
  begin_block(arena_.take_front(id, need.size), lane, owner, block);
}

BlockId Pool::find(const Need& need, unsigned reach) {
  return arena_.find(streams_.lane_of(need.stream), span(need), reach);
}

void Pool::begin_block(BlockId id, Lane& lane, Owner owner, ebbline_pool_block& block) noexcept {
  Block& taken = blocks()[id];
  const std::uint64_t size = taken.size;
  taken.state = State::kLive;
  taken.lane = &lane;
  taken.generation = generations_.next();
  taken.label = owner.label;
  taken.by_address = owner.by_address;
  taken.has_other_streams = false;
  describe(id, block);
  join_scope(id, owner.scope);
  if (owner.by_address) addresses_.add(id);
  streams_.add(lane, size);
  stats_.used += size;
  if (stats_.used > stats_.peak_used) stats_.peak_used = stats_.used;
  ++stats_.blocks;
  ++stats_.allocations;
  if (registration_.note() != 0) [[unlikely]]
    note_allocation(registration_.note(), id, size);
}

bool Pool::end_block(BlockId id) noexcept {
  if (registration_.note() != 0) [[unlikely]]
    note_free(registration_.note(), id);
  const Block& block = blocks()[id];
  stats_.used -= block.size;
  --stats_.blocks;
  leave_scope(id);
  if (block.by_address) addresses_.remove(id);
  if (options_.retention == EBBLINE_POOL_KEEP_STEPS) arena_.mark_used(block, stats_.steps);
  const bool keeps_none = options_.retention == EBBLINE_POOL_KEEP_NONE;
  if (block.has_other_streams) [[unlikely]] {
    streams_.put_back_later(id);
    return keeps_none;
  }
  const BlockId joined = streams_.put_back(id);
  return keeps_none && arena_.spans_a_page(joined);
}

[[gnu::flatten]] void Pool::free(ebbline_pool_handle handle) {
  const std::scoped_lock guard(lock_);
  if (end_block(live_block(handle))) release_at_once();
}

[[gnu::flatten]] void Pool::free(void* address) {
  const std::scoped_lock guard(lock_);
  if (end_block(live_block(address))) release_at_once();
}

BlockId Pool::live_block(ebbline_pool_handle handle) {
  const auto id = static_cast<BlockId>(handle);
  if (id >= blocks().end() || blocks()[id].state != State::kLive ||
      blocks()[id].generation != handle >> 32) [[unlikely]] {
    fail(EBBLINE_POOL_NOT_LIVE,
         "block %#" PRIx64 " was freed, or its scope has ended, or it is not this pool's", handle);
  }
  return id;
}

BlockId Pool::live_block(void* address) {
  const BlockId id = addresses_.find(reinterpret_cast<std::uintptr_t>(address));
  if (id == 0) [[unlikely]] {
    fail(EBBLINE_POOL_NOT_LIVE,
         "%p is not the start of a live block that was requested by address from this pool",
         address);
  }
  return id;
}

void Pool::describe(BlockId id, ebbline_pool_block& block) {
  const Block& record = blocks()[id];
  const Segment& segment = arena_.segment_of(record);
  block = {.handle = make_handle(id, record.generation),
           .address = segment.base() != 0 ? reinterpret_cast<void*>(record.address) : nullptr,
           .size = record.size,
           .memory = segment.place.memory,
           .offset = record.address - segment.base()};
}

ebbline_pool_block Pool::get(ebbline_pool_handle handle) {
  const std::scoped_lock guard(lock_);
  ebbline_pool_block block;
  describe(live_block(handle), block);
  return block;
}

ebbline_pool_block Pool::get(void* address) {
  const std::scoped_lock guard(lock_);
  ebbline_pool_block block;
  describe(live_block(address), block);
  return block;
}

std::uint32_t Pool::label(const char* name) {
  const std::scoped_lock guard(lock_);
  const auto known = std::ranges::find(labels_, name);
  if (known != labels_.end()) return known - labels_.begin();
  require(labels_.size() <= std::numeric_limits<decltype(Block::label)>::max(),
          "a pool has at most 65,535 labels");
  labels_.emplace_back(name);
  return labels_.size() - 1;
}

void Pool::record_stream(ebbline_pool_handle handle, void* stream) {
  const std::scoped_lock guard(lock_);
  streams_.add_use(live_block(handle), stream);
}

void Pool::join_scope(BlockId id, std::uint32_t scope) noexcept {
  blocks()[id].scope = scope;
  if (scope != 0) blocks().push(scopes_[scope].first, id);
}

void Pool::leave_scope(BlockId id) noexcept {
  if (const std::uint32_t scope = blocks()[id].scope; scope != 0)
    blocks().unlink(scopes_[scope].first, id);
}

ebbline_pool_scope Pool::open_scope(const char* name, std::uint32_t flags) {
  require((flags & ~(EBBLINE_POOL_SCOPE_DETACHED | EBBLINE_POOL_SCOPE_STEP)) == 0,
          "the scope has an unknown flag");
  const std::scoped_lock guard(lock_);
  return scopes_.open(name, flags, generations_.next());
}

void Pool::close_scope(ebbline_pool_scope scope) {
  const std::scoped_lock guard(lock_);
  const std::uint32_t index = scopes_.index_of(scope);
  const bool is_step = scopes_[index].is_step;
  bool releases = false;
  while (scopes_[index].first != 0) releases |= end_block(scopes_[index].first);
  scopes_.close(index);
  if (releases) release_at_once();
  if (is_step) end_step();
}

void Pool::keep(ebbline_pool_handle handle, ebbline_pool_scope scope) {
  const std::scoped_lock guard(lock_);
  const BlockId id = live_block(handle);
  const std::uint32_t index = scopes_.resolve(scope);
  require(index == 0 || !blocks()[id].by_address,
          "a block that is freed by its address cannot be in a scope");
  leave_scope(id);
  join_scope(id, index);
}

ebbline_pool_stats Pool::stats() {
  const std::scoped_lock guard(lock_);
  ebbline_pool_stats stats = stats_;
  stats.pending = streams_.pending_bytes();
  stats.reserved = arena_.reserved();
  stats.streams = streams_.count();
  stats.growths = arena_.growths();
  stats.releases = arena_.releases();
  stats.fences = streams_.fences();
  return stats;
}

void Pool::reset_peaks() {
  const std::scoped_lock guard(lock_);
  stats_.peak_used = stats_.used;
  stats_.peak_reserved = arena_.reserved();
}

}  // namespace ebbline::pool
