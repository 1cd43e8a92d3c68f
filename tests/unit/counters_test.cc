#include "collector/steps/counters.h"

#include <gtest/gtest.h>

namespace ebbline::collector {
namespace {

std::string counters_in(std::string_view output) {
  const CounterFinder finder("");
  std::string found;
  LineSplitter().feed(std::string(output) + "\n", [&](std::string_view line) {
    for (const Sighting& sighting : finder.find(line)) {
      found += sighting.counter + "=" + std::to_string(sighting.value.value_or(-1)) + ";";
    }
  });
  return found;
}

std::int64_t steps_after(std::initializer_list<int> values,
                         std::optional<std::int64_t> total = {}) {
  StepCount count;
  std::int64_t steps = 0;
  for (const int value : values)
    steps = count.see({.counter = "c", .value = value, .total = total});
  return steps;
}

TEST(Counters, AreFoundAsJobsPrintThem) {
  EXPECT_EQ(counters_in("Epoch 3/40"), "epoch=3;");
  EXPECT_EQ(counters_in("Epoch [3/40], Step [100/600], Loss: 0.2"), "epoch=3;step=100;");
  EXPECT_EQ(counters_in("\033[32mSTEP\033[0m: 1,000 iter=2_000\r"), "step=1000;iter=2000;");
  EXPECT_EQ(counters_in("{'loss': 0.5, 'global_step': 12}"), "global_step=12;");
  EXPECT_EQ(counters_in("\033[1mstep 12\033(B\033[m done"), "step=12;");
  EXPECT_EQ(counters_in("\033]0;epoch 9\a\033]8;;file:///iter1\033\\batch 3\r\n"), "batch=3;");
  EXPECT_EQ(counters_in("\xff\xfe batch 7"), "batch=7;");
  EXPECT_EQ(counters_in(" 30%|███  | 3/10 [00:01<00:02]"), "progress bar of 10=3;");
  EXPECT_EQ(counters_in("12/99 ━━━━━ 1s 2ms/step 5"), "progress bar of 99=12;");
  EXPECT_EQ(counters_in("41it [00:01, 3.2it/s]"), "progress bar=41;");
}

TEST(Counters, OtherNumbersAreNot) {
  EXPECT_EQ(counters_in("batch size 32, steps: 100, step: 0.01, step 35ms, timestep 4"), "");
  EXPECT_EQ(counters_in("step 99999999999999999999"), "");
}

TEST(Counters, CountAcrossStridesRestartsAndRanks) {
  EXPECT_EQ(steps_after({0, 1, 2}), 3);
  EXPECT_EQ(steps_after({50, 100, 150}), 150);
  EXPECT_EQ(steps_after({9000, 9001}), 2);
  EXPECT_EQ(steps_after({1, 2, 3, 1, 2, 3}), 6);
  EXPECT_EQ(steps_after({10, 11, 10, 12, 11, 12}), 3);
  EXPECT_EQ(steps_after({17, 18, 19, 0, 18, 19, 0, 1, 1, 2}), 6);
  EXPECT_EQ(steps_after({0, 1, 2, 0, 3, 1, 4, 2, 5, 3, 6}), 7);
  EXPECT_EQ(steps_after({0, 100, 0, 100, 0, 100}), 501);
  EXPECT_EQ(steps_after({0, 4, 8, 0, 4, 10}, 10), 20);
}

TEST(Counters, KeepTheStepsThatHadNoNumber) {
  StepCount count;
  count.see({});
  count.see({});
  EXPECT_EQ(count.see({.value = 7}), 3);
}

}  // namespace
}  // namespace ebbline::collector
