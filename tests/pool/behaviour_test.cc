// Limits, streams, retention and scopes, one promise at a time.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "model_device.h"

namespace ebbline::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Depth = Pool::Depth;

void use_and_free(Pool& pool, ModelDevice& device, std::uint64_t size, void* on = nullptr) {
  const Pool::Block block = pool.allocate(size, {.stream = on});
  device.expect_safe_for(on, block);
  device.launch(on, block);
  pool.free(block);
}

std::string refusal(Pool& pool, std::uint64_t size) {
  try {
    pool.allocate(size);
  } catch (const PoolExhausted& error) {
    return error.what();
  }
  return "granted";
}

TEST(Streams, ABlockIsReusedAtOnceOnlyOnItsOwnStream) {
  ModelDevice device;
  Pool pool = device.make_pool();
  const Pool::Block first = pool.allocate(kPage, {.stream = stream(1)});
  device.launch(stream(1), first);
  pool.free(first);
  EXPECT_NE(pool.allocate(kPage, {.stream = stream(2)}).address, first.address);
  EXPECT_EQ(pool.allocate(kPage, {.stream = stream(1)}).address, first.address);
  EXPECT_EQ(device.waits(), 0U);
  device.finish_all();
}

TEST(Streams, ABlockOnTwoStreamsWaitsForTheSecond) {
  ModelDevice device;
  Pool pool = device.make_pool();
  const Pool::Block first = pool.allocate(kPage);
  pool.record_stream(first, stream(2));
  device.launch(stream(2), first);
  pool.free(first);
  EXPECT_NE(pool.allocate(kPage).address, first.address);
  EXPECT_EQ(pool.stats().pending, kPage);
  device.finish(stream(2));
  EXPECT_EQ(pool.allocate(kPage).address, first.address);
}

TEST(Streams, RepeatedStepsMakeNoCall) {
  ModelDevice device;
  Pool pool = device.make_pool({.retention = Pool::Keep::kSteps, .idle_steps = 1});
  std::uint64_t calls = 0;
  for (int step = 0; step != 20; ++step) {
    if (step == 1) calls = device.calls();
    const auto scope = Pool::Scope::step(pool);
    for (std::uint64_t size = 100; size < 200'000; size += size / 2) {
      use_and_free(pool, device, 3 * size);
      pool.allocate(size);
    }
  }
  EXPECT_EQ(device.calls(), calls);
  device.finish_all();
}

TEST(Ladder, ItsRungsComeInOrder) {
  ModelDevice device;
  std::vector<Depth> collections;
  std::vector<Pool::Block> garbage;
  Pool pool = device.make_pool({.hard_limit = 12 * kPage,
                                .collector =
                                    [&](Depth depth) {
                                      collections.push_back(depth);
                                      if (garbage.size() <= (depth == Depth::kYoung ? 1 : 0))
                                        return;
                                      pool.free(garbage.back());
                                      garbage.pop_back();
                                    },
                                .collection_budget = -1});
  const Pool::Block left = pool.allocate(kPage);
  garbage = {pool.allocate(2 * kPage), pool.allocate(2 * kPage)};
  const Pool::Block right = pool.allocate(kPage);
  pool.allocate(4 * kPage);
  use_and_free(pool, device, 2 * kPage, stream(1));

  pool.allocate(2 * kPage);
  EXPECT_EQ(device.waits(), 1U);
  EXPECT_EQ(pool.stats().releases, 0U);

  pool.free(left);
  pool.free(right);
  pool.allocate(2 * kPage);
  EXPECT_EQ(pool.stats().releases, 2U);
  EXPECT_THAT(collections, ElementsAre());

  pool.allocate(2 * kPage);
  EXPECT_THAT(collections, ElementsAre(Depth::kYoung));
  pool.allocate(2 * kPage);
  EXPECT_THAT(collections, ElementsAre(Depth::kYoung, Depth::kYoung, Depth::kFull));
  EXPECT_THAT(refusal(pool, 1), HasSubstr("and a full collection"));
}

TEST(Ladder, TheErrorSaysWhoHoldsWhat) {
  ModelDevice device({.capacity = 100 * kPage});
  Pool pool = device.make_pool({.name = "arena", .headroom = 10 * kPage});
  ASSERT_TRUE(device.take_outside(25 * kPage));
  pool.allocate(40 * kPage, {.label = pool.label("weights")});
  const Pool::Scope scope(pool, "validation");
  pool.allocate(10 * kPage);
  pool.allocate((5 * kPage) - 1024);
  EXPECT_EQ(refusal(pool, 15 * kPage),
            "arena cannot allocate 60 KiB: it would take from the headroom of 40 KiB, even after "
            "releasing idle memory. The pool holds 220 KiB.\n"
            "     160 KiB  weights, in 1 block\n"
            "      59 KiB  scope \"validation\", in 2 blocks\n"
            "       1 KiB  idle, in pieces of at most 1 KiB\n"
            "     100 KiB  held outside the pool\n"
            "      80 KiB  free, of 400 KiB");
  EXPECT_EQ(refusal(pool, 10 * kPage), "granted");
  EXPECT_EQ(pool.stats().failures, 1U);
}

TEST(Ladder, ACollectorMayAllocateAndIsNotEnteredAgain) {
  ModelDevice device;
  int entered = 0;
  Pool pool = device.make_pool({.hard_limit = kPage,
                                .collector =
                                    [&](Depth) {
                                      ++entered;
                                      EXPECT_NE(refusal(pool, 1), "granted");
                                    },
                                .collection_budget = -1});
  pool.allocate(kPage);
  EXPECT_NE(refusal(pool, 1), "granted");
  EXPECT_EQ(entered, 2);
}

TEST(Ladder, RoomThatAnotherThreadTookIsMadeAgain) {
  ModelDevice device;
  Pool::Block garbage{};
  int thefts = 3;
  Pool pool = device.make_pool({.hard_limit = kPage,
                                .collector =
                                    [&](Depth) {
                                      pool.free(garbage);
                                      if (thefts-- == 0) return;
                                      std::thread([&] { garbage = pool.allocate(kPage); }).join();
                                    },
                                .collection_budget = -1});
  garbage = pool.allocate(kPage);
  EXPECT_EQ(refusal(pool, kPage), "granted");
  EXPECT_EQ(pool.stats().full_collections, 3U);
}

TEST(Ladder, AQuickThreadDoesNotStarveASlowOne) {
  ModelDevice device;
  std::vector<Pool::Block> garbage;
  const auto slow_thread = std::this_thread::get_id();
  std::function<void()> make_garbage;
  Pool pool = device.make_pool({.hard_limit = 2 * kPage,
                                .collector =
                                    [&](Depth) {
                                      if (std::this_thread::get_id() == slow_thread)
                                        return std::thread(make_garbage).join();
                                      for (const auto& one : std::exchange(garbage, {}))
                                        pool.free(one);
                                    },
                                .collection_budget = -1});
  make_garbage = [&] {
    for (int block = 0; block != 2; ++block) {
      const Pool::Block made = pool.allocate(kPage);
      garbage.push_back(made);
    }
  };
  make_garbage();
  EXPECT_EQ(refusal(pool, kPage), "granted");
}

TEST(Ladder, ACollectorThatThrowsFailsOnlyThatRequest) {
  ModelDevice device;
  Pool pool = device.make_pool({.hard_limit = kPage,
                                .collector = [](Depth) { throw std::logic_error("oops"); },
                                .collection_budget = -1});
  const Pool::Block all = pool.allocate(kPage);
  Pool::Block none;
  EXPECT_EQ(ebbline_pool_allocate(pool.native(), 1, nullptr, &none), EBBLINE_POOL_BACKEND_FAILED);
  EXPECT_STREQ(ebbline_pool_error(), "a callback threw: oops");
  pool.free(all);
  EXPECT_EQ(refusal(pool, kPage), "granted");
}

TEST(Ladder, TheSoftLimitGivesWayOnlyToLiveMemory) {
  ModelDevice device;
  std::vector<Pool::Block> garbage;
  Pool pool = device.make_pool({.soft_limit = 64 * kPage,
                                .collector =
                                    [&](Depth) {
                                      for (const auto& one : std::exchange(garbage, {}))
                                        pool.free(one);
                                    },
                                .collection_budget = -1});
  for (int turn = 0; turn != 1000; ++turn) garbage.push_back(pool.allocate(kPage));
  EXPECT_EQ(pool.stats().peak_reserved, 64 * kPage);
  {
    const auto step = Pool::Scope::step(pool);
    for (int turn = 0; turn != 640; ++turn) pool.allocate(kPage);
    EXPECT_LE(pool.stats().full_collections, 20U);
  }
  EXPECT_EQ(pool.stats().reserved, 64 * kPage);
}

TEST(Ladder, EarlyCollectionsKeepToTheirBudget) {
  const auto count_collections = [](double budget) {
    ModelDevice device;
    Pool pool = device.make_pool(
        {.hard_limit = 100 * kPage,
         .collector = [](Depth) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); },
         .collection_budget = budget});
    for (int turn = 0; turn != 100; ++turn) pool.allocate(kPage);
    return pool.stats().young_collections;
  };
  EXPECT_EQ(count_collections(1), 26U);
  EXPECT_EQ(count_collections(1e-6), 1U);
  EXPECT_EQ(count_collections(-1), 0U);
}

TEST(Outsiders, ACallIsRepeatedWithMoreRoomEachTime) {
  ModelDevice device({.capacity = 100 * kPage});
  Pool::Block garbage{};
  Pool pool = device.make_pool({.collector =
                                    [&](Depth depth) {
                                      if (depth == Depth::kFull && garbage.handle != 0)
                                        pool.free(std::exchange(garbage, {}));
                                    },
                                .collection_budget = -1});
  garbage = pool.allocate(50 * kPage);
  use_and_free(pool, device, 50 * kPage);
  int calls = 0;
  const auto take = [&] { return ++calls, device.take_outside(40 * kPage); };
  EXPECT_TRUE(pool.retry(false, take));
  EXPECT_EQ(std::exchange(calls, 0), 2);
  EXPECT_TRUE(pool.retry(false, take));
  EXPECT_EQ(calls, 4);
  EXPECT_FALSE(pool.retry(false, take));
  EXPECT_THAT(ebbline_pool_error(), HasSubstr("320 KiB  held outside the pool"));
  EXPECT_THROW(pool.retry(0, []() -> int { throw std::range_error(""); }), std::range_error);
}

TEST(Retention, ASpikeGoesAfterItsIdleSteps) {
  for (const bool is_paged : {true, false}) {
    ModelDevice device({.is_paged = is_paged});
    Pool pool = device.make_pool({.retention = Pool::Keep::kSteps, .idle_steps = 3});
    std::vector<std::uint64_t> pages;
    for (const std::uint64_t size : {2, 100, 2, 2, 2, 2}) {
      use_and_free(pool, device, size * kPage);
      pool.step();
      pages.push_back(device.taken() / kPage);
    }
    const std::uint64_t spike = is_paged ? 100 : 102;
    EXPECT_THAT(pages, ElementsAre(2, spike, spike, spike, 2, 2));
    device.finish_all();
  }
}

TEST(Retention, IdleMemoryIsBoundedWhileThreadsAndStreamsComeAndGo) {
  for (const Pool::Keep retention : {Pool::Keep::kAll, Pool::Keep::kSteps, Pool::Keep::kNone}) {
    ModelDevice device;
    const bool counts_steps = retention == Pool::Keep::kSteps;
    Pool pool = device.make_pool({.retention = retention, .idle_steps = counts_steps});
    for (std::uintptr_t turn = 2; turn != 300; ++turn) {
      // No stream is retired, and each finishes two turns late.
      std::thread([&] { use_and_free(pool, device, 10 * kPage, stream(turn)); }).join();
      device.finish(stream(turn - 2));
      if (counts_steps) pool.step();
      if (retention == Pool::Keep::kNone) {
        EXPECT_EQ(device.taken(), 0U);
      }
    }
    EXPECT_LE(pool.stats().peak_reserved, 80 * kPage);
    EXPECT_LE(pool.stats().streams, 8U);
    device.finish_all();
  }
}

TEST(Scopes, OnlyWhatIsKeptOutlivesOne) {
  Pool pool = Pool::host();
  Pool::Block kept;
  Pool::Block moved;
  Pool::Block temporary;
  Pool::Block of_another_thread;
  {
    const Pool::Scope outer(pool);
    {
      const Pool::Scope inner(pool);
      kept = pool.keep(pool.allocate(1));
      moved = pool.keep(pool.allocate(1), outer.handle());
      temporary = pool.allocate(1);
      std::thread([&] { of_another_thread = pool.allocate(1); }).join();
    }
    // Its record and its address now belong to this one.
    EXPECT_EQ(pool.allocate(1).address, temporary.address);
    EXPECT_THROW(pool.get(temporary), PoolError);
    EXPECT_THROW(pool.free(temporary), PoolError);
    EXPECT_EQ(pool.stats().blocks, 4U);
  }
  EXPECT_THROW(pool.get(moved), PoolError);
  pool.free(kept);
  pool.free(of_another_thread);
  EXPECT_THROW(pool.free(kept), PoolError);
  EXPECT_EQ(pool.stats().blocks, 0U);
}

TEST(Scopes, ACollectorMayCloseTheScopeOfTheRequest) {
  ModelDevice device;
  std::optional<Pool::Scope> scope;
  Pool pool = device.make_pool(
      {.hard_limit = kPage, .collector = [&](Depth) { scope.reset(); }, .collection_budget = -1});
  const Pool::Request request{
      .scope = scope.emplace(pool, "task", EBBLINE_POOL_SCOPE_DETACHED).handle()};
  pool.allocate(kPage, request);
  EXPECT_THROW(pool.allocate(kPage, request), PoolError);
  EXPECT_EQ(pool.stats().used, 0U);
}

TEST(Fork, AChildCanUseAPoolThatAThreadWasUsing) {
  Pool pool = Pool::host();
  pool.free(pool.allocate(100));
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) pool.free(pool.allocate(100));
  });
  for (int turn = 0; turn != 30; ++turn) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      pool.free(pool.allocate(100));
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace ebbline::test
