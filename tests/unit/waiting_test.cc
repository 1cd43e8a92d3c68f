#include "agent/waiting.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <chrono>
#include <thread>

namespace ebbline::agent {
namespace {

TEST(CallCost, LeavesOutWaitsForAProcessor) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    const std::jthread rival([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
    const std::int64_t before = wire::processor_ns();
    const std::int64_t start = wire::now_ns();
    const CallCost cost;
    while (wire::now_ns() - start < 50 * wire::kMillisecond) sched_yield();
    const std::int64_t charged = cost.ns();
    EXPECT_GT(charged, 0);
    EXPECT_LE(charged, wire::processor_ns() - before);
  }).join();
}

TEST(CallCost, ChargesASleep) {
  const CallCost cost;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_GE(cost.ns(), 20 * wire::kMillisecond);
}

}  // namespace
}  // namespace ebbline::agent
