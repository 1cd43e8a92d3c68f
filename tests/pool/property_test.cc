// Seeded random use of the pool, held against a simple model.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "model_device.h"

namespace ebbline::test {
namespace {

constexpr std::uint64_t kLimit = 96 * kPage;

// One user of a pool, with three streams of its own at a time.
class User {
 public:
  User(ModelDevice& device, std::uint32_t seed, std::uintptr_t first_stream)
      : device_(device), random_(seed), next_stream_(first_stream) {
    for (void*& one : streams_) one = stream(next_stream_++);
  }

  void act(Pool& pool) {
    pool_ = &pool;
    try {
      const std::uint32_t choice = below(100);
      if (choice < 42) return allocate();
      if (choice < 68) return on_any_block([&](std::uint64_t address) { free(address); });
      if (choice < 73) return on_any_block([&](std::uint64_t address) { share(address); });
      if (choice < 77) return on_any_block([&](std::uint64_t address) { abandon(address); });
      if (choice < 79) return on_any_block([&](std::uint64_t address) { keep(address); });
      if (choice < 83) return open_scope();
      if (choice < 87) return close_scope();
      if (choice < 92) return device_.finish(any_stream());
      if (choice < 96) return pool.step();
      if (choice < 97) return static_cast<void>(pool.reclaim(below(2)));
      if (choice < 99) return replace_stream();
      use_an_ended_block();
    } catch (const PoolExhausted&) {
      ++refusals_;
    } catch (const PoolError& error) {
      EXPECT_EQ(error.status(), EBBLINE_POOL_BACKEND_FAILED) << error.what();
      EXPECT_TRUE(device_.has_failed()) << error.what();
    }
  }

  // What a collector would do.
  void collect() {
    for (const std::uint64_t address : addresses([](const Held& held) { return held.is_garbage; }))
      free(address);
  }

  void give_all_back() {
    while (!scopes_.empty()) close_scope();
    while (!live_.empty()) free(live_.begin()->first);
  }

  std::uint64_t used() const {
    std::uint64_t sum = 0;
    for (const auto& [address, held] : live_) sum += held.block.size;
    return sum;
  }
  std::uint64_t refusals() const { return refusals_; }

 private:
  struct Held {
    Pool::Block block;
    ebbline_pool_scope scope;
    bool by_address;
    bool is_garbage = false;
  };

  std::uint32_t below(std::size_t end) { return random_() % end; }
  void* any_stream() { return streams_[below(streams_.size())]; }

  template <typename Action>
  void on_any_block(Action action) {
    if (!live_.empty()) action(std::next(live_.begin(), below(live_.size()))->first);
  }

  template <typename Test>
  std::vector<std::uint64_t> addresses(Test test) const {
    std::vector<std::uint64_t> found;
    for (const auto& [address, held] : live_) {
      if (test(held)) found.push_back(address);
    }
    return found;
  }

  void allocate() {
    const std::uint64_t size = 1 + below(std::uint64_t{64} << below(12));
    const Pool::Request request{.alignment = below(4) == 0 ? std::uint64_t{1} << below(13) : 0,
                                .stream = any_stream(),
                                .by_address = below(4) == 0};
    const Pool::Block block = pool_->allocate(size, request);
    EXPECT_TRUE(size <= block.size && block.size < size + 64);
    EXPECT_EQ(start(block) % std::max<std::uint64_t>(request.alignment, 64), 0U);
    const auto after = live_.lower_bound(start(block));
    EXPECT_TRUE(after == live_.end() || start(block) + block.size <= after->first);
    EXPECT_TRUE(after == live_.begin() ||
                std::prev(after)->first + std::prev(after)->second.block.size <= start(block));
    device_.expect_safe_for(request.stream, block);
    device_.launch(request.stream, block);
    const bool is_scoped = !request.by_address && !scopes_.empty();
    live_[start(block)] = {block, is_scoped ? scopes_.back() : 0, request.by_address};
  }

  void free(std::uint64_t address) {
    const Held held = live_.extract(address).mapped();
    EXPECT_EQ(pool_->get(held.block).address, held.block.address);
    EXPECT_NO_THROW(held.by_address ? pool_->free(held.block.address) : pool_->free(held.block));
    ended_.push_back(held.block);
  }

  void share(std::uint64_t address) {
    void* other = any_stream();
    pool_->record_stream(live_[address].block, other);
    device_.launch(other, live_[address].block);
  }

  void abandon(std::uint64_t address) { live_[address].is_garbage = true; }

  void keep(std::uint64_t address) {
    Held& held = live_[address];
    const bool moves = !scopes_.empty() && !held.by_address && below(2) == 0;
    held.scope = moves ? scopes_.front() : 0;
    pool_->keep(held.block, moves ? held.scope : EBBLINE_POOL_NO_SCOPE);
  }

  void open_scope() {
    const std::uint32_t flags = below(2) == 0 ? EBBLINE_POOL_SCOPE_STEP : 0;
    ASSERT_EQ(ebbline_pool_open_scope(pool_->native(), "a", flags, &scopes_.emplace_back()), 0);
  }

  // Not always the innermost.
  void close_scope() {
    if (scopes_.empty()) return;
    const ebbline_pool_scope scope = scopes_[below(scopes_.size())];
    std::erase(scopes_, scope);
    const ebbline_pool_status status = ebbline_pool_close_scope(pool_->native(), scope);
    EXPECT_TRUE(status == EBBLINE_POOL_OK || device_.has_failed());
    for (const auto address : addresses([&](const Held& held) { return held.scope == scope; }))
      ended_.push_back(live_.extract(address).mapped().block);
  }

  void replace_stream() {
    void*& old = streams_[below(streams_.size())];
    pool_->retire_stream(old);
    device_.destroy(old);
    old = stream(next_stream_++);
  }

  void use_an_ended_block() {
    if (ended_.empty()) return;
    const ebbline_pool_handle handle = ended_[below(ended_.size())].handle;
    EXPECT_EQ(ebbline_pool_free(pool_->native(), handle), EBBLINE_POOL_NOT_LIVE);
  }

  ModelDevice& device_;
  Pool* pool_ = nullptr;
  std::mt19937 random_;
  std::array<void*, 3> streams_{};
  std::uintptr_t next_stream_;
  std::map<std::uint64_t, Held> live_;
  std::vector<Pool::Block> ended_;
  std::vector<ebbline_pool_scope> scopes_;
  std::uint64_t refusals_ = 0;
};

thread_local User* t_user = nullptr;

// Twelve seeds in a row give every kind of back end, retention and ceiling.
ModelDevice::Setting setting_for(std::uint32_t seed) {
  return {.is_paged = seed % 2 == 0, .capacity = 2 * kLimit, .most_allowed = kLimit};
}

Pool::Options options_for(std::uint32_t seed) {
  const auto retention = static_cast<Pool::Keep>(seed / 2 % 3);
  const bool by_headroom = seed / 6 % 2 == 0;
  return {.soft_limit = seed % 5 == 0 ? kLimit / 2 : 0,
          .hard_limit = by_headroom ? 0 : kLimit,
          .headroom = by_headroom ? kLimit : 0,
          .retention = retention,
          .idle_steps = retention == Pool::Keep::kSteps ? 2U : 0U,
          .collector = [](Pool::Depth) { t_user->collect(); },
          // All of the time, so that the clock plays no part.
          .collection_budget = seed % 7 == 0 ? 1.0 : -1.0};
}

void expect_empty_after_reclaim(Pool& pool, ModelDevice& device) {
  // The first may meet the failure.
  ebbline_pool_reclaim(pool.native(), 0, nullptr);
  pool.reclaim();
  const Pool::Stats stats = pool.stats();
  EXPECT_EQ(stats.used + stats.pending + stats.reserved + stats.blocks + stats.streams, 0U);
  EXPECT_EQ(device.taken(), 0U);
}

struct Outcome {
  std::uint64_t calls;
  std::uint64_t refusals;
};

Outcome play(std::uint32_t seed, int actions, const ModelDevice::Setting& setting) {
  ModelDevice device(setting);
  User user(device, seed, 0);
  t_user = &user;
  Pool pool = device.make_pool(options_for(seed));
  for (int action = 0; action != actions && !testing::Test::HasFailure(); ++action) {
    user.act(pool);
    EXPECT_EQ(pool.stats().used, user.used());
    EXPECT_EQ(pool.stats().reserved, device.taken());
  }
  const Outcome outcome{device.calls(), user.refusals()};
  // A pool may also end with live blocks.
  if (seed % 11 == 0) {
    device.finish_all();
  } else {
    user.give_all_back();
    expect_empty_after_reclaim(pool, device);
  }
  t_user = nullptr;
  return outcome;
}

TEST(Property, RandomUseAgreesWithTheModel) {
  std::uint64_t refusals = 0;
  for (std::uint32_t seed = 0; seed != 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    refusals += play(seed, 1500, setting_for(seed)).refusals;
  }
  EXPECT_GT(refusals, 100U) << "the limit was hardly tested";
}

TEST(Property, AnyOneCallOfTheBackEndMayFail) {
  for (std::uint32_t seed = 0; seed != 12; ++seed) {
    ModelDevice::Setting setting = setting_for(seed);
    const std::uint64_t calls = play(seed, 150, setting).calls;
    EXPECT_GT(calls, 30U);
    for (setting.failing_call = 1; setting.failing_call <= calls; ++setting.failing_call) {
      for (const auto failure : {EBBLINE_POOL_BACKEND_FAILED, EBBLINE_POOL_OUT_OF_MEMORY}) {
        setting.failure = failure;
        play(seed, 150, setting);
        ASSERT_FALSE(HasFailure()) << "seed " << seed << ", call " << setting.failing_call;
      }
    }
  }
}

TEST(Threads, RandomUseAgreesWithTheModel) {
  for (std::uint32_t seed = 0; seed != 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    ModelDevice device(setting_for(seed));
    Pool pool = device.make_pool(options_for(seed));
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (std::uint32_t number = 1; number <= 4; ++number) {
      threads.emplace_back([&, number] {
        User user(device, (seed * 4) + number, number * 1'000'000);
        t_user = &user;
        for (int action = 0; action != 1500; ++action) user.act(pool);
        user.give_all_back();
        t_user = nullptr;
      });
    }
    threads.clear();
    expect_empty_after_reclaim(pool, device);
  }
}

// Each block is filled by one thread, and checked and freed by another.
TEST(Threads, HostBlocksKeepTheirData) {
  Pool pool = Pool::host({.retention = Pool::Keep::kNone});
  std::array<std::atomic<ebbline_pool_handle>, 32> slots{};
  const auto check_and_free = [&](ebbline_pool_handle handle) {
    if (handle == 0) return;
    const Pool::Block block = pool.get({.handle = handle});
    const auto* bytes = static_cast<const char*>(block.address);
    EXPECT_TRUE(*bytes == static_cast<char>(handle >> 33) &&
                std::memcmp(bytes, bytes + 1, block.size - 1) == 0);
    pool.free(block);
  };
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::uint32_t seed = 0; seed != 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int turn = 0; turn != 1000; ++turn) {
        const Pool::Block block =
            pool.allocate(1 + (random() % (turn % 200 == 0 ? 6 << 20 : 9000)));
        std::memset(block.address, static_cast<char>(block.handle >> 33), block.size);
        check_and_free(slots[random() % slots.size()].exchange(block.handle));
      }
    });
  }
  threads.clear();
  for (const auto& slot : slots) check_and_free(slot);
  EXPECT_EQ(pool.stats().reserved, 0U);
}

}  // namespace
}  // namespace ebbline::test
