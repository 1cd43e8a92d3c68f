#include "pool/arena.h"

#include <limits>

#include "pool/error.h"

namespace ebbline::pool {
namespace {

// Fixed segments grow with the pool, since drivers allow only some thousands of them.
constexpr std::uint64_t kSegmentShare = 8;
constexpr std::uint64_t kLargestSharedSegment = 256 * kMiB;

}  // namespace

Arena::Arena(Backend& backend) : backend_(backend), traits_(backend.traits()) {
  // Lower than any stream's, so that shared memory adds nothing to wait for when it is joined.
  shared_.epoch = 0;
}

Arena::~Arena() {
  backend_.finish();
  for (BlockId id = 1; is_paged() && id != blocks_.end(); ++id) {
    const Block& first = blocks_[id];
    const auto is_mapped = [&](BlockId at) { return at != 0 && blocks_[at].state != State::kHole; };
    if (first.state == State::kSpare || !is_mapped(id) || is_mapped(first.left)) continue;
    std::uint64_t size = 0;
    for (BlockId at = id; is_mapped(at); at = blocks_[at].right) size += blocks_[at].size;
    try {
      backend_.unmap(segment_of(first).place, first.address - segment_of(first).base(), size);
    } catch (...) {  // NOLINT(bugprone-empty-catch): nobody is left to tell, and the rest must go
    }
  }
  for (const Segment& segment : segments_) {
    if (segment.size != 0) backend_.release(segment.place, segment.size);
  }
}

// The block keeps its first `size` bytes. Returns the rest, in the same state but in no list.
BlockId Arena::split(BlockId id, std::uint64_t size) noexcept {
  const BlockId rest_id = blocks_.take();
  Block& block = blocks_[id];
  Block& rest = blocks_[rest_id];
  rest.address = block.address + size;
  rest.size = block.size - size;
  rest.lane = block.lane;
  rest.epoch = block.epoch;
  rest.left = id;
  rest.right = block.right;
  rest.segment = block.segment;
  rest.state = block.state;
  blocks_[block.right].left = rest_id;
  block.right = rest_id;
  block.size = size;
  return rest_id;
}

BlockId Arena::skip_to_alignment(BlockId id, std::uint64_t alignment) noexcept {
  const Segment& segment = segment_of(blocks_[id]);
  const std::uint64_t start =
      blocks_[id].address - (segment.place.memory != 0 ? segment.base() : 0);
  const std::uint64_t padding = round_up(start, alignment) - start;
  if (padding == 0) return id;
  const BlockId rest = split(id, padding);
  refile(id);
  file(rest);
  return rest;
}

void Arena::hand_over(Lane& lane, std::uint64_t epoch) {
  // Joining takes only shared neighbours, so the others on this list stay as they are.
  for (const BlockId id : lane.free.list_from(blocks_, traits_.alignment)) {
    if (blocks_[id].epoch > epoch) continue;
    unfile(id);
    put(id, shared_, 0);
  }
}

// Returns a block that spans the segment and is in no list, or 0.
BlockId Arena::add_segment(std::uint64_t preferred, std::uint64_t least) {
  auto slot = std::ranges::find(segments_, 0U, &Segment::size);
  if (slot == segments_.end()) {
    if (segments_.size() > std::numeric_limits<decltype(Block::segment)>::max()) return 0;
    slot = segments_.emplace(slot);
  }
  slot->last_used.assign(1, 0);
  std::uint64_t size = std::max(preferred, least);
  auto place = backend_.acquire(size);
  while (!place && size > least) {
    size = std::max(round_down(size / 2, traits_.page_size), least);
    place = backend_.acquire(size);
  }
  if (!place) return 0;
  slot->place = *place;
  slot->size = size;
  const BlockId id = blocks_.take();
  blocks_[id] = {.address = slot->base(),
                 .size = size,
                 .segment = static_cast<std::uint16_t>(slot - segments_.begin())};
  return id;
}

bool Arena::grow(Lane& lane, std::uint64_t size, std::uint64_t room, std::uint64_t step) {
  blocks_.prepare();
  if (is_paged()) return map_more(lane, size, room, step);
  const std::uint64_t least = round_up(size, traits_.page_size);
  if (least > room) return false;
  const std::uint64_t preferred =
      std::min({reserved_ / kSegmentShare, kLargestSharedSegment, traits_.largest_segment, room});
  const BlockId id = add_segment(round_down(preferred, traits_.page_size), least);
  if (id != 0) put_fresh(id, lane, step);
  return id != 0;
}

bool Arena::map_more(Lane& lane, std::uint64_t size, std::uint64_t room, std::uint64_t step) {
  const std::uint64_t whole = round_up(size, traits_.page_size);
  BlockId id = holes_[lane.track].find(blocks_, whole, Bins::kQuickLook);
  if (id == 0) {
    id = whole <= room ? add_segment(traits_.range_size, whole) : 0;
    if (id == 0) return false;
    segments_[blocks_[id].segment].track = lane.track;
    put_hole(id);
  }
  const Block& left = blocks_[blocks_[id].left];
  const std::uint64_t at_hand = is_usable(left, lane) ? left.size : 0;
  if (at_hand >= size) return true;
  const std::uint64_t more = round_up(size - at_hand, traits_.page_size);
  if (more > room) return false;

  Segment& segment = segments_[blocks_[id].segment];
  const std::uint64_t offset = blocks_[id].address - segment.base();
  segment.last_used.resize(std::max(segment.last_used.size(), (offset + more) / traits_.page_size));
  if (!backend_.map(segment.place, offset, more)) return false;
  holes_of(id).remove(blocks_, id);
  blocks_[id].state = State::kLive;
  if (blocks_[id].size != more) put_hole(split(id, more));
  put_fresh(id, lane, step);
  return true;
}

void Arena::put_fresh(BlockId id, Lane& lane, std::uint64_t step) noexcept {
  reserved_ += blocks_[id].size;
  ++growths_;
  mark_used(blocks_[id], step);
  put(id, lane, 0);
}

void Arena::put_hole(BlockId id) noexcept {
  blocks_[id].state = State::kHole;
  Bins& holes = holes_of(id);
  if (const BlockId left = blocks_[id].left; blocks_[left].state == State::kHole) {
    holes.remove(blocks_, left);
    absorb_left(id);
  }
  if (const BlockId right = blocks_[id].right; blocks_[right].state == State::kHole) {
    holes.remove(blocks_, right);
    absorb_left(right);
    id = right;
  }
  holes.insert(blocks_, id, Bins::of(blocks_[id].size));
}

void Arena::mark_used(const Block& block, std::uint64_t step) noexcept {
  Segment& segment = segments_[block.segment];
  const std::uint64_t offset = block.address - segment.base();
  const std::uint64_t first = is_paged() ? offset / traits_.page_size : 0;
  const std::uint64_t last = is_paged() ? (offset + block.size - 1) / traits_.page_size : 0;
  std::fill_n(&segment.last_used[first], last - first + 1, step);
}

// The last run of whole pages in a free block that were not used since that step. A fixed segment
// is one page.
Arena::Pages Arena::last_idle_pages(BlockId id, std::uint64_t before_step) const {
  const Block& block = blocks_[id];
  const Segment& segment = segment_of(block);
  const std::uint64_t page = is_paged() ? traits_.page_size : segment.size;
  const std::uint64_t offset = block.address - segment.base();
  const std::uint64_t lowest = (offset + page - 1) / page;
  std::uint64_t end = (offset + block.size) / page;
  while (end > lowest && segment.last_used[end - 1] >= before_step) --end;
  std::uint64_t first = end;
  while (first > lowest && segment.last_used[first - 1] < before_step) --first;
  return {.first = first, .end = end};
}

bool Arena::spans_a_page(BlockId id) const {
  if (blocks_[id].size < traits_.page_size) return false;
  const Pages pages = last_idle_pages(id, kUnlimited);
  return pages.first != pages.end;
}

bool Arena::can_release(const Lane& lane, std::uint64_t before_step) const {
  return std::ranges::any_of(lane.free.list_from(blocks_, traits_.page_size), [&](BlockId id) {
    const Pages pages = last_idle_pages(id, before_step);
    return pages.first != pages.end;
  });
}

void Arena::release(std::uint64_t wanted, std::uint64_t before_step) {
  const std::uint64_t goal = reserved_ - std::min(wanted, reserved_);
  for (const BlockId id : shared_.free.list_from(blocks_, traits_.page_size)) {
    for (bool remains = true; remains && reserved_ > goal;) {
      Pages pages = last_idle_pages(id, before_step);
      if (pages.first == pages.end) break;
      if (!is_paged()) {
        release_segment(id);
        break;
      }
      const std::uint64_t enough =
          round_up(reserved_ - goal, traits_.page_size) / traits_.page_size;
      pages.first = pages.end - std::min(pages.end - pages.first, enough);
      remains = release_pages(id, pages);
    }
  }
}

// Returns whether `id` is still a free block: what lay before the pages.
bool Arena::release_pages(BlockId id, Pages pages) {
  blocks_.prepare();
  const Segment& segment = segment_of(blocks_[id]);
  const std::uint64_t offset = pages.first * traits_.page_size;
  const std::uint64_t size = (pages.end - pages.first) * traits_.page_size;
  backend_.unmap(segment.place, offset, size);
  reserved_ -= size;
  ++releases_;

  unfile(id);
  const std::uint64_t before = segment.base() + offset - blocks_[id].address;
  const BlockId hole = before != 0 ? split(id, before) : id;
  if (blocks_[hole].size != size) file(split(hole, size));
  put_hole(hole);
  if (before != 0) file(id);
  return before != 0;
}

void Arena::release_segment(BlockId id) noexcept {
  Segment& segment = segments_[blocks_[id].segment];
  backend_.release(segment.place, segment.size);
  reserved_ -= segment.size;
  ++releases_;
  segment.size = 0;
  unfile(id);
  blocks_.give_back(id);
}

}  // namespace ebbline::pool
