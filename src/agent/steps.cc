#include "agent/steps.h"

#include <algorithm>
#include <array>
#include <span>

#include "agent/devices/devices.h"
#include "agent/sampling/sampler.h"
#include "agent/session.h"
#include "agent/support.h"
#include "wire/clock.h"

namespace ebbline::agent {
namespace {

// Every step is counted, but very quick ones are not all measured: measuring may take this
// share of the time, beyond the few steps that keep a run's timeline dense.
constexpr std::int64_t kTimeOverCost = 1000;
constexpr std::int64_t kShortestPause = 10 * wire::kMillisecond;
constexpr std::int64_t kDensity = 256;

struct StepState {
  std::atomic<bool> lock;
  std::int64_t next_step;
  std::int64_t next_time_ns;
  wire::Levels sent;
  wire::Levels current;
  std::array<wire::ClassLevel, wire::kAllClasses> changed;
};

constinit StepState g_steps{};
static_assert(sizeof(wire::StepRecord) + sizeof g_steps.changed <= sizeof(wire::Ring::Buffer));

void measure(const wire::StepRecord& step) {
  refresh_runtime();
  refresh_devices();
  wire::sum_threads(*g_segment, g_steps.current);
  std::size_t count = 0;
  for (unsigned size_class = 0; size_class < wire::kAllClasses; ++size_class) {
    const std::int64_t bytes = g_steps.current.bytes[size_class];
    const std::uint32_t blocks = g_steps.current.blocks[size_class];
    if (bytes == g_steps.sent.bytes[size_class] && blocks == g_steps.sent.blocks[size_class]) {
      continue;
    }
    g_steps.changed[count++] = {
        .bytes = bytes, .blocks = static_cast<std::int32_t>(blocks), .size_class = size_class};
  }
  if (g_segment->ring.push(wire::Urgency::kOptional, wire::RecordKind::kStep, 0,
                           wire::bytes_of(step),
                           std::as_bytes(std::span(g_steps.changed.data(), count)))) {
    g_steps.sent = g_steps.current;
  }
}

}  // namespace

void mark_steps(wire::StepSource source, std::int64_t count) {
  if (!watching()) return;
  const KeepErrno keep_errno;
  wire::StepSource previous = g_segment->step_source.load(std::memory_order_relaxed);
  if (source < previous) return;
  const bool first =
      source > previous && g_segment->step_source.compare_exchange_strong(previous, source);
  if (first) {
    g_segment->steps.store(0, std::memory_order_relaxed);
    begin_stepping();
  }
  const std::int64_t step = g_segment->steps.fetch_add(count, std::memory_order_relaxed) + count;

  const TryLock lock(g_steps.lock);
  const std::int64_t now = wire::now_ns();
  if (!lock || (!first && step < g_steps.next_step && now < g_steps.next_time_ns)) return;
  measure({.step = step, .time_ns = now, .source = source});
  g_steps.next_step = step + 1 + (step / kDensity);
  g_steps.next_time_ns = now + std::max(kShortestPause, kTimeOverCost * (wire::now_ns() - now));
}

void reset_steps() { wipe(g_steps); }

}  // namespace ebbline::agent

extern "C" EBBLINE_EXPORT void ebbline_step() {
  ebbline::agent::mark_steps(ebbline::wire::StepSource::kCall, 1);
}
