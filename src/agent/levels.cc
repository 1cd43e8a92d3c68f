#include "agent/levels.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "agent/session.h"
#include "agent/support.h"
#include "wire/clock.h"

namespace ebbline::agent {
namespace {

// A high is announced once it is this share above the last.
constexpr std::int64_t kResolution = 64;

struct State {
  std::atomic<bool> lock;
  std::int64_t highest_heap;
  wire::Levels sent;
  wire::Levels current;
  std::array<wire::ClassLevel, wire::kAllClasses> changed;
};
constinit State g_state{};
static_assert(sizeof g_state.changed + 64 <= sizeof(wire::Ring::Buffer), "with room for a header");

bool send_current(wire::RecordKind kind, std::uint32_t tag, wire::Bytes header) {
  std::size_t count = 0;
  for (unsigned size_class = 0; size_class < wire::kAllClasses; ++size_class) {
    const std::int64_t bytes = g_state.current.bytes[size_class];
    const std::uint32_t blocks = g_state.current.blocks[size_class];
    if (bytes == g_state.sent.bytes[size_class] && blocks == g_state.sent.blocks[size_class])
      continue;
    g_state.changed[count++] = {
        .bytes = bytes, .blocks = static_cast<std::int32_t>(blocks), .size_class = size_class};
  }
  const wire::Urgency urgency = std::max(g_thread.urgency, wire::Urgency::kMeasurement);
  if (!g_segment->ring.push(urgency, kind, tag, header,
                            std::as_bytes(std::span(g_state.changed.data(), count)))) {
    return false;
  }
  g_state.sent = g_state.current;
  return true;
}

std::int64_t sum_accounts(bool with_idle) {
  std::int64_t sum = 0;
  for (unsigned number = 0;
       number < wire::kAgentAccounts && g_segment->accounts[number].open.load(); ++number) {
    const wire::Role role = g_segment->accounts[number].info.role;
    if (role <= wire::Role::kPool)
      sum += g_segment->tally(with_idle ? wire::held_class(number, role) : wire::used_class(number))
                 .bytes.load();
  }
  return sum;
}

}  // namespace

bool send_levels(wire::RecordKind kind, std::uint32_t tag, wire::Bytes header) {
  const TryLock lock(g_state.lock);
  if (!lock) return false;
  wire::sum_threads(*g_segment, g_state.current);
  return send_current(kind, tag, header);
}

void announce_heap_if_high() {
  const TryLock lock(g_state.lock);
  if (!lock) return;
  wire::sum_threads(*g_segment, g_state.current);
  const auto& bytes = g_state.current.bytes;
  const std::int64_t heap =
      std::accumulate(bytes.begin(), bytes.begin() + wire::kClassCount, std::int64_t{0});
  if (heap <= g_state.highest_heap + (g_state.highest_heap / kResolution)) return;
  g_state.highest_heap = heap;
  send_current(wire::RecordKind::kHigh, 0, wire::bytes_of(wire::now_ns()));
}

void announce_high() { send_levels(wire::RecordKind::kHigh, 0, wire::bytes_of(wire::now_ns())); }

std::int64_t live_on_host() {
  std::int64_t live = 0;
  for (const wire::ThreadCounts& counts :
       std::span(g_segment->threads).first(g_segment->slots_in_use())) {
    for (const wire::ClassCell& cell : counts.cells)
      live += cell.bytes.load(std::memory_order_relaxed);
  }
  return live;
}

std::int64_t used_on_devices() { return sum_accounts(false); }

std::int64_t held_on_devices() { return sum_accounts(true); }

void reset_levels() { wipe(g_state); }

}  // namespace ebbline::agent
