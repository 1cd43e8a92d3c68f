// The out-of-memory error: what stood in the way, and who holds what.
#include <algorithm>
#include <map>
#include <utility>

#include "ebbline/note.h"
#include "pool/error.h"
#include "pool/pool.h"

namespace ebbline::pool {
namespace {

constexpr std::size_t kHoldersShown = 8;
constexpr std::size_t kSizeColumn = 12;

struct Share {
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;

  void operator+=(const Share& more) {
    bytes += more.bytes;
    blocks += more.blocks;
  }
};

std::string row(std::uint64_t bytes, const std::string& what) {
  if (bytes == 0) return "";
  const std::string size = size_text(bytes);
  return "\n" + std::string(kSizeColumn - std::min(kSizeColumn, size.size()), ' ') + size + "  " +
         what;
}

std::string row(const Share& share, const std::string& who) {
  return row(share.bytes, who + ", in " + std::to_string(share.blocks) +
                              (share.blocks == 1 ? " block" : " blocks"));
}

std::string holder_name(const std::string& label, const Scopes::Scope* scope) {
  if (scope == nullptr) return label.empty() ? "no label and no scope" : label;
  const std::string place = scope->name.empty() ? "a scope" : "scope \"" + scope->name + "\"";
  return label.empty() ? place : label + " in " + place;
}

}  // namespace

void Pool::refuse(const Need& need, const std::string& reason) {
  ++stats_.failures;
  ebbline_note_failure(registration_.note(), need.size);
  const std::string& memory = backend_->traits().memory;
  throw Error(EBBLINE_POOL_OUT_OF_MEMORY,
              registration_.name() + " cannot allocate " + size_text(need.size) +
                  (memory.empty() ? "" : " on " + memory) + ": " + reason + "." + holders());
}

std::string Pool::obstacle(const Need& need) const {
  const std::uint64_t wanted =
      arena_.reserved() + round_up(span(need), backend_->traits().page_size);
  if (wanted <= pressure_.ceiling()) return "the driver refused";
  if (pressure_.ceiling() == pressure_.hard_limit())
    return "it would pass the hard limit of " + size_text(pressure_.hard_limit());
  if (wanted <= pressure_.ceiling() + pressure_.headroom())
    return "it would take from the headroom of " + size_text(pressure_.headroom());
  return "too little memory is free";
}

std::string Pool::holders() {
  std::map<std::pair<std::uint16_t, std::uint32_t>, Share> by_number;
  Share idle;
  std::uint64_t largest_idle = 0;
  for (BlockId id = 1; id != blocks().end(); ++id) {
    const Block& block = blocks()[id];
    if (block.state == State::kLive) by_number[{block.label, block.scope}] += {block.size, 1};
    if (block.state != State::kFree) continue;
    idle += {block.size, 1};
    largest_idle = std::max(largest_idle, block.size);
  }
  std::map<std::string, Share> by_name;
  for (const auto& [numbers, share] : by_number) {
    const auto [label, scope] = numbers;
    by_name[holder_name(labels_[label], scope != 0 ? &scopes_[scope] : nullptr)] += share;
  }
  std::vector<std::pair<std::string, Share>> ranked(by_name.begin(), by_name.end());
  std::ranges::stable_sort(ranked, std::greater(), [](auto& one) { return one.second.bytes; });

  std::string text = " The pool holds " + size_text(arena_.reserved()) + ".";
  Share others;
  for (std::size_t rank = 0; rank != ranked.size(); ++rank) {
    if (rank < kHoldersShown) {
      text += row(ranked[rank].second, ranked[rank].first);
    } else {
      others += ranked[rank].second;
    }
  }
  text += row(others, "smaller holders");
  text += row(streams_.pending_bytes(), "freed, and waiting for a stream");
  text += row(idle.bytes, "idle, in pieces of at most " + size_text(largest_idle));
  if (const Capacity& device = pressure_.capacity(); device.available) {
    const std::uint64_t known = *device.available + arena_.reserved();
    // The kernel counts only those of our pages that were touched.
    if (backend_->traits().memory != "host")
      text += row(device.total - std::min(device.total, known), "held outside the pool");
    text += row(*device.available, "free, of " + size_text(device.total));
  }
  return text;
}

}  // namespace ebbline::pool
