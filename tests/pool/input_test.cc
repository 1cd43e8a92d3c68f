// Bad input gets a clear error, and leaves the pool usable.
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "model_device.h"

namespace ebbline::test {
namespace {

using testing::HasSubstr;

constexpr auto kInvalid = EBBLINE_POOL_INVALID_ARGUMENT;
constexpr auto kNotLive = EBBLINE_POOL_NOT_LIVE;

void expect_error(ebbline_pool_status got, ebbline_pool_status wanted, const char* words) {
  EXPECT_EQ(got, wanted) << words;
  EXPECT_THAT(ebbline_pool_error(), HasSubstr(words));
}

class Input : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(pool.stats().blocks, 1U);
    pool.free(held);
    const Pool::Block all = pool.allocate(8 << 20);
    std::memset(all.address, 1, all.size);
  }

  ebbline_pool_status allocate(std::uint64_t size, ebbline_pool_request request = {}) {
    request.struct_size = sizeof request;
    return ebbline_pool_allocate(pool.native(), size, &request, &block);
  }

  Pool pool = Pool::host({.hard_limit = 8 << 20});
  Pool::Block held = pool.allocate(1000, {.by_address = true});
  Pool::Block block{};
};

TEST_F(Input, Sizes) {
  expect_error(allocate(0), kInvalid, "size of zero");
  for (const std::uint64_t size : {UINT64_MAX, UINT64_MAX - 63, UINT64_MAX / 2})
    expect_error(allocate(size), kInvalid, "overflow");
  for (const std::uint64_t size : {std::uint64_t{(8 << 20) + 1}, std::uint64_t{1} << 56})
    expect_error(allocate(size), EBBLINE_POOL_OUT_OF_MEMORY, "over the hard limit of 8 MiB");
  EXPECT_THROW(Pool::host().allocate(std::uint64_t{1} << 56), PoolExhausted);
  EXPECT_THROW(Pool::host({.oversubscribe = true}).allocate(std::uint64_t{1} << 56), PoolExhausted);
}

TEST_F(Input, Requests) {
  for (const std::uint64_t alignment : {3UL, 96UL, 4UL << 20, 1UL << 63})
    expect_error(allocate(1, {.alignment = alignment}), kInvalid, "power of two up to 2 MiB");
  expect_error(allocate(1, {.label = 7}), kInvalid, "label");
  expect_error(allocate(1, {.flags = 64}), kInvalid, "unknown flag");
  expect_error(allocate(1, {.scope = 12345}), kNotLive, "scope 0x3039");
  const Pool::Scope scope(pool);
  expect_error(ebbline_pool_keep(pool.native(), held.handle, scope.handle()), kInvalid, "address");
}

TEST_F(Input, ForeignPointersAndHandles) {
  Pool other = Pool::host();
  const Pool::Block foreign = other.allocate(1000, {.by_address = true});
  void* inside = static_cast<char*>(held.address) + 64;
  for (void* address : {foreign.address, inside, static_cast<void*>(&block), stream(0)})
    expect_error(ebbline_pool_free_address(pool.native(), address), kNotLive, "is not the start");
  for (const ebbline_pool_handle handle : {foreign.handle, 0UL, held.handle + 1, UINT64_MAX})
    expect_error(ebbline_pool_free(pool.native(), handle), kNotLive, "not this pool's");
  const Pool::Scope scope(other);
  const Pool::Scope ours(pool);
  expect_error(ebbline_pool_close_scope(pool.native(), scope.handle()), kNotLive, "scope");
}

TEST_F(Input, NullPointers) {
  expect_error(ebbline_pool_allocate(nullptr, 1, nullptr, &block), kInvalid, "null");
  expect_error(ebbline_pool_allocate(pool.native(), 1, nullptr, nullptr), kInvalid, "null");
  expect_error(ebbline_pool_create_host(nullptr, nullptr), kInvalid, "null");
  expect_error(ebbline_pool_retry(pool.native(), nullptr, nullptr), kInvalid, "null");
  expect_error(ebbline_pool_get_stats(pool.native(), nullptr), kInvalid, "null");
  ebbline_pool_destroy(nullptr);
}

TEST_F(Input, StructsOfOtherReleases) {
  struct {
    ebbline_pool_request known;
    std::uint64_t later;
  } longer{{.struct_size = sizeof longer}, 0};
  ASSERT_EQ(ebbline_pool_allocate(pool.native(), 1, &longer.known, &block), EBBLINE_POOL_OK);
  pool.free(block);
  longer.later = 1;
  expect_error(ebbline_pool_allocate(pool.native(), 1, &longer.known, &block),
               EBBLINE_POOL_UNSUPPORTED, "later release");
  longer.known = {.struct_size = offsetof(ebbline_pool_request, label), .label = 99};
  ASSERT_EQ(ebbline_pool_allocate(pool.native(), 1, &longer.known, &block), EBBLINE_POOL_OK);
  pool.free(block);
  longer.known.struct_size = 0;
  expect_error(ebbline_pool_allocate(pool.native(), 1, &longer.known, &block), kInvalid,
               "struct_size");

  ebbline_pool_stats shorter{.struct_size = offsetof(ebbline_pool_stats, pending), .pending = 77};
  ASSERT_EQ(ebbline_pool_get_stats(pool.native(), &shorter), EBBLINE_POOL_OK);
  EXPECT_EQ(shorter.used, 1024U);
  EXPECT_EQ(shorter.pending, 77U);
}

TEST(Options, ThatContradictThemselvesAreRefused) {
  const auto create = [](ebbline_pool_options options) {
    options.struct_size = sizeof options;
    ebbline_pool* pool = nullptr;
    return ebbline_pool_create_host(&options, &pool);
  };
  expect_error(create({.soft_limit = 9 << 20, .hard_limit = 8 << 20}), kInvalid, "above the hard");
  expect_error(create({.hard_limit = 1000}), kInvalid, "less than one page of 2 MiB");
  expect_error(create({.retention = 3}), kInvalid, "retention");
  expect_error(create({.retention = EBBLINE_POOL_KEEP_STEPS}), kInvalid, "idle steps");
  expect_error(create({.collection_budget = NAN}), kInvalid, "budget");
  expect_error(create({.headroom = 1, .flags = EBBLINE_POOL_OVERSUBSCRIBE}), kInvalid, "headroom");
  const ebbline_pool_backend empty{.struct_size = sizeof empty};
  ebbline_pool* pool = nullptr;
  expect_error(ebbline_pool_create_custom(&empty, nullptr, &pool), kInvalid, "acquire");
}

// Programs are compiled against these places. A later release may only add to them.
static_assert(offsetof(ebbline_pool_options, flags) == 72 && sizeof(ebbline_pool_block) == 40);
static_assert(offsetof(ebbline_pool_request, flags) == 36);
static_assert(offsetof(ebbline_pool_stats, collection_ns) == 128);
static_assert(offsetof(ebbline_pool_backend, drop_fence) == 104);

}  // namespace
}  // namespace ebbline::test
