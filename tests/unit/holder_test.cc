#include <gtest/gtest.h>

#include "analysis/blame.h"
#include "analysis/probes.h"

namespace ebbline::analysis {
namespace {

constexpr std::int64_t kStepTime = 10'000;
constexpr model::Id kMainSite = 0;
constexpr model::Id kOtherSite = 1;

model::Holder list_named(const char* name, model::Id site, std::int64_t bytes,
                         std::int64_t gained) {
  return {.site = site,
          .name = name,
          .path = name,
          .type = "list",
          .bytes = bytes,
          .items = 500,
          .items_gained = gained,
          .time = 100 * kStepTime,
          .earlier_time = 50 * kStepTime};
}

// A leak of 1,000 bytes a step for 100 steps, of which the samples show `sampled`. A second line is
// counted in with it.
std::string holder_among(std::vector<model::Holder> holders, std::int64_t sampled) {
  model::Recording recording;
  recording.processes[0].holders = std::move(holders);
  recording.clocks[1] = {.source = model::StepSource::kCall, .owner = 0};
  Observation observation;
  for (const model::Id site : {kOtherSite, kMainSite}) {
    recording.frames[site] = {
        .function = "train", .file = "/job/train.py", .line = site == kMainSite ? 7 : 8};
    recording.stacks[site] = {site};
    recording.sites[site] = {.stack = site, .size_class = 62};
    observation.key = blame_site(recording, recording.processes[0], site).key;
    observation.keys.insert(observation.key);
  }
  model::Timeline timeline{.process = 0, .clock = 1};
  for (std::int64_t step = 1; step <= 100; ++step) {
    timeline.points.push_back({.step = step,
                               .time = kStepTime * step,
                               .changes = {{model::kFirstSiteGauge + kMainSite, sampled}}});
  }
  observation.finding.cause = model::Cause::kLeak;
  observation.finding.bytes_per_step = 1000;
  observation.finding.until_step = 100;
  find_holder(History(recording, timeline), observation);
  return observation.finding.holder;
}

TEST(Holder, IsTheOneWithTheMainLinesBlocks) {
  EXPECT_EQ(holder_among({list_named("batch", kOtherSite, 120'000, 0),
                          list_named("kept", kMainSite, 100'000, 0)},
                         1000),
            "kept");
}

TEST(Holder, NeedsOnlyMostOfTheSamplesWhereFewSurvived) {
  EXPECT_EQ(holder_among({list_named("kept", kMainSite, 5000, 50)}, 50), "kept");
}

TEST(Holder, IsNotOneWithASliverOfTheSamples) {
  EXPECT_EQ(holder_among({list_named("log", kMainSite, 5000, 50)}, 1000), "");
}

}  // namespace
}  // namespace ebbline::analysis
