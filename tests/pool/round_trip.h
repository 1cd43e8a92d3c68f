// What the programs for Vulkan and OpenCL share. They exit 0 if every word came back as it was
// sent.
#pragma once

#include <ebbline/step.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ebbline/pool.hpp>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

inline void expect(bool condition, const char* what) {
  if (condition) return;
  std::printf("wrong: %s\n", what);
  std::exit(1);
}

using Words = std::vector<std::uint32_t>;

// A Device has: stream(), send(block, words), copy(from, to), receive(block), and hold() and
// let_go(), between which its stream's new work cannot finish.
template <typename Device>
void test_round_trips(ebbline::Pool& pool, Device& device) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto allocate = [&](std::uint64_t size) {
    return pool.allocate(size, {.stream = device.stream()});
  };
  // Many blocks share a segment, and all are written before any is read.
  std::vector<std::pair<ebbline::Pool::Block, Words>> sent;
  for (int round = 0; round != 4; ++round) {
    while (sent.size() != 40) {
      const auto source = allocate(1 + (random() % (sent.size() % 10 == 0 ? 5 << 20 : 50'000)));
      Words words(source.size / 4);
      std::iota(words.begin(), words.end(), random());
      device.send(source, words);
      sent.emplace_back(allocate(source.size), std::move(words));
      device.copy(source, sent.back().first);
      pool.free(source);
    }
    for (const auto& [block, words] : sent) expect(device.receive(block) == words, "the data");
    std::ranges::shuffle(sent, random);
    for (; sent.size() != (round == 3 ? 0 : 15); sent.pop_back()) pool.free(sent.back().first);
    pool.reclaim();
  }
  expect(pool.stats().reserved == 0, "all memory is returned");
}

template <typename Device>
void test_stream_order(ebbline::Pool& pool, Device& device) {
  constexpr std::uint64_t kSize = 2 << 20;
  const Words words(kSize / 4, 7);
  const auto source = pool.allocate(kSize, {.stream = device.stream()});
  const auto target = pool.allocate(kSize, {.stream = device.stream()});
  device.send(source, words);
  device.hold();
  device.copy(source, target);
  pool.free(source);
  // These steps put a fence on the stream, which cannot be done yet.
  for (int step = 0; step != 3; ++step) pool.step();
  expect(pool.allocate(kSize).memory != source.memory, "a block in use is not given away");
  device.let_go();
  expect(device.receive(target) == words, "the data of the delayed copy");
  pool.retire_stream(device.stream());
  expect(pool.allocate(kSize).memory == source.memory, "the block is reused afterwards");
}

inline void leak(ebbline::Pool& pool) {
  for (int step = 0; step != 60; ++step) {
    const auto scope = ebbline::Pool::Scope::step(pool);
    pool.allocate(5 << 20);
    pool.keep(pool.allocate(2 << 20));  // LEAK
    ebbline_step();
  }
}

template <typename Device>
int run(int count, char** arguments) try {
  Device device;
  ebbline::Pool pool = device.make_pool();
  if (count > 1 && std::string_view(arguments[1]) == "leak") {
    leak(pool);
    return 0;
  }
  test_round_trips(pool, device);
  test_stream_order(pool, device);
  return 0;
} catch (const std::exception& error) {
  std::printf("thrown: %s\n", error.what());
  return 1;
}
