#include "analysis/history.h"

#include <gtest/gtest.h>

namespace ebbline::analysis {
namespace {

constexpr model::Gauge kBuffers = 116;
constexpr std::int64_t kBuffer = 8 << 20;

// A buffer piles up in each step. A probe between steps 20 and 21 sees `seen` of them go, and by
// step 21 `gone` have gone. `later` more go in step 22. Returns how many the probe is taken to have
// freed.
std::int64_t freed_by_probe(std::int64_t seen, std::int64_t gone, std::int64_t later = 0) {
  model::Recording recording;
  recording.clocks[1] = {.source = model::StepSource::kOutput};
  model::Probe probe{.time = 20'500, .duration = 100, .objects = -1};
  if (seen > 0) probe.changes = {{.gauge = kBuffers, .amount = -seen * kBuffer}};
  recording.processes[0].probes = {probe};
  model::Timeline timeline{.process = 0, .clock = 1};
  std::int64_t live = 0;
  for (std::int64_t step = 1; step <= 30; ++step) {
    std::int64_t change = step == 21 ? -gone * kBuffer : kBuffer;
    if (step == 22 && later > 0) change = -later * kBuffer;
    timeline.points.push_back({.step = step,
                               .time = 1000 * step,
                               .live = live += change,
                               .changes = {{.gauge = kBuffers, .amount = change}}});
  }
  const History history(recording, timeline);
  const auto& changes = history.probes().at(0).changes;
  return changes.empty() ? 0 : -changes[0].amount / kBuffer;
}

TEST(History, GivesAProbeWhatLateFinalizersFreed) {
  EXPECT_EQ(freed_by_probe(3, 10), 10);
  EXPECT_EQ(freed_by_probe(0, 19), 19);
}

TEST(History, WaitsForFinalizersThatOutlastTheNextStep) {
  EXPECT_EQ(freed_by_probe(3, 14, 5), 19);
  EXPECT_EQ(freed_by_probe(0, 4, 15), 19);
}

TEST(History, GivesAProbeNoFallOfTheJobsOwn) {
  EXPECT_EQ(freed_by_probe(0, 2), 0);
  EXPECT_EQ(freed_by_probe(10, 10), 10);
  EXPECT_EQ(freed_by_probe(10, 1), 0);
}

// A class of pymalloc gains `leak` in each step. A probe after step 50 empties a free list in it,
// which gets `refill` back in each step until it is full. Returns the rise from step 1 to 80.
double rise_around_emptied_list(std::int64_t leak, std::int64_t refill) {
  constexpr model::Gauge kKeys = 223;
  constexpr std::int64_t kListed = 10'240;
  model::Recording recording;
  recording.clocks[1] = {.source = model::StepSource::kCall, .owner = 0};
  recording.processes[0].probes = {
      {.time = 50'500, .duration = 100, .changes = {{.gauge = kKeys, .amount = -kListed}}}};
  model::Timeline timeline{.process = 0, .clock = 1};
  std::int64_t live = 0;
  for (std::int64_t step = 1; step <= 80; ++step) {
    const std::int64_t listed = step <= 50 ? kListed : std::min(kListed, refill * (step - 50));
    const std::int64_t change = listed + (leak * step) - live;
    timeline.points.push_back({.step = step,
                               .time = 1000 * step,
                               .live = live += change,
                               .changes = {{.gauge = kKeys, .amount = change}}});
  }
  const History history(recording, timeline);
  EXPECT_EQ(history.last_level(kKeys), live);
  EXPECT_EQ(history.live(), history.bytes(kKeys));
  return history.live().back() - history.live().front();
}

TEST(History, TakesNoRefilledFreeListForGrowth) {
  EXPECT_EQ(rise_around_emptied_list(0, 640), 0);
  EXPECT_EQ(rise_around_emptied_list(0, 128), 0);
}

TEST(History, KeepsALeakInTheClassOfAFreeList) {
  EXPECT_EQ(rise_around_emptied_list(128, 640), 79 * 128);
  EXPECT_EQ(rise_around_emptied_list(128, 0), 79 * 128);
}

}  // namespace
}  // namespace ebbline::analysis
