// Usage: pool_pairs [TRACE.csv]. Times an allocate/free pair on the pool, on the Vulkan Memory
// Allocator's virtual blocks and on malloc, in turns. Exits 1 if a bar is missed.
#include <ebbline/pool.hpp>

#if __has_include(<vk_mem_alloc.h>)
#include <vk_mem_alloc.h>
#define HAS_VMA
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "paper_device.h"
#include "trace.h"

namespace bench {
namespace {

constexpr int kRounds = 41;
constexpr std::uint32_t kPairsInARound = 100'000;
constexpr std::uint64_t kUnit = 512;

class OnPool {
 public:
  std::uint64_t allocate(std::uint64_t size) {
    ebbline_pool_block block;
    if (ebbline_pool_allocate(pool_.native(), size, nullptr, &block) != EBBLINE_POOL_OK)
      std::abort();
    return block.handle;
  }
  void free(std::uint64_t handle) { ebbline_pool_free(pool_.native(), handle); }

 private:
  PaperDevice device_;
  ebbline_pool_backend backend_ = device_.backend(true);
  ebbline::Pool pool_{{}, ebbline_pool_create_custom, &backend_};
};

#ifdef HAS_VMA
constexpr const char* kPeer = "VMA";
constexpr double kBar = 1;

// It has no lock, no streams and no check of a handle.
class OnPeer {
 public:
  OnPeer() {
    const VmaVirtualBlockCreateInfo info{.size = std::uint64_t{1} << 36};
    if (vmaCreateVirtualBlock(&info, &block_) != VK_SUCCESS) std::abort();
  }
  ~OnPeer() {
    vmaClearVirtualBlock(block_);
    vmaDestroyVirtualBlock(block_);
  }

  std::uint64_t allocate(std::uint64_t size) {
    const VmaVirtualAllocationCreateInfo info{.size = size, .alignment = kUnit};
    VmaVirtualAllocation allocation = VK_NULL_HANDLE;
    VkDeviceSize offset = 0;
    if (vmaVirtualAllocate(block_, &info, &allocation, &offset) != VK_SUCCESS) std::abort();
    return reinterpret_cast<std::uint64_t>(allocation);
  }
  void free(std::uint64_t handle) {
    vmaVirtualFree(block_, reinterpret_cast<VmaVirtualAllocation>(handle));
  }

 private:
  VmaVirtualBlock block_ = VK_NULL_HANDLE;
};
#endif

// Small blocks, whatever the trace asks for.
struct OnMalloc {
  static std::uint64_t allocate(std::uint64_t size) {
    return reinterpret_cast<std::uint64_t>(std::malloc(16 + (size / kUnit % 64)));
  }
  static void free(std::uint64_t handle) { std::free(reinterpret_cast<void*>(handle)); }
};

#ifndef HAS_VMA
constexpr const char* kPeer = "malloc (VMA's header was not found)";
constexpr double kBar = 3;
using OnPeer = OnMalloc;
#endif

// What is timed, after `setup` has run once. Each pass leaves the same ids live.
struct Load {
  std::string name;
  std::vector<Event> setup;
  std::vector<Event> pass;
  std::uint32_t blocks = 0;
};

// Replaces one of `window` blocks at random, among `background` others with holes between them.
Load churn(const char* name, std::uint32_t window, std::uint32_t background) {
  std::mt19937 random(window);
  const auto allocation = [&](std::uint32_t id) {
    return Event{Event::Kind::kAllocate, id, kUnit * (1 + (random() % 64))};
  };
  Load load{.name = name, .blocks = window + background + (background / 4)};
  for (std::uint32_t id = window; id != load.blocks; ++id) load.setup.push_back(allocation(id));
  for (std::uint32_t id = window; id < load.blocks; id += 5)
    load.setup.push_back({Event::Kind::kFree, id});
  for (std::uint32_t id = 0; id != window; ++id) load.setup.push_back(allocation(id));
  for (std::uint32_t pair = 0; pair != kPairsInARound; ++pair) {
    const auto id = static_cast<std::uint32_t>(random() % window);
    load.pass.push_back({Event::Kind::kFree, id});
    load.pass.push_back(allocation(id));
  }
  return load;
}

// Returns a function that makes one pass, and gives the nanoseconds of a pair.
template <typename Allocator>
std::function<double()> prepare(const Load& load) {
  auto play = [allocator = std::make_shared<Allocator>(),
               handles = std::vector<std::uint64_t>(load.blocks)](
                  const std::vector<Event>& events) mutable {
    for (const Event& event : events) {
      if (event.kind == Event::Kind::kAllocate)
        handles[event.id] = allocator->allocate(event.bytes);
      if (event.kind == Event::Kind::kFree) allocator->free(handles[event.id]);
    }
  };
  play(load.setup);
  play(load.pass);
  const auto pairs = std::ranges::count(load.pass, Event::Kind::kFree, &Event::kind);
  return [play = std::move(play), &load, pairs]() mutable {
    const auto start = std::chrono::steady_clock::now();
    play(load.pass);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return time.count() / static_cast<double>(pairs);
  };
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Times {
  double pool;
  double peer;
};

Times measure(const Load& load) {
  const std::array players{prepare<OnPool>(load), prepare<OnPeer>(load), prepare<OnMalloc>(load)};
  std::array<std::vector<double>, 3> times;
  for (int round = 0; round != kRounds; ++round) {
    for (std::size_t turn = 0; turn != players.size(); ++turn) {
      const std::size_t player = (turn + round) % players.size();
      times[player].push_back(players[player]());
    }
  }
  const Times result{median(times[0]), median(times[1])};
  std::printf("%-40s %8.1f %8.1f %8.1f %10.2f\n", load.name.c_str(), result.pool, result.peer,
              median(times[2]), result.pool / result.peer);
  return result;
}

bool judge(const char* bar, double ratio, double most) {
  std::printf("%s: %.2f, against at most %.0f: %s\n", bar, ratio, most,
              ratio <= most ? "met" : "MISSED");
  return ratio <= most;
}

bool run(const Trace& trace) {
  // glibc takes no locks in a process that never had a second thread.
  std::thread([] {}).join();
  std::printf("The peer is %s.\n%-40s %8s %8s %8s %10s\n", kPeer, "nanoseconds for a pair", "pool",
              "peer", "malloc", "pool/peer");
  const Times one = measure(churn("1 live block", 1, 0));
  const Times some = measure(churn("1,000 live", 1000, 0));
  const Trace passes = repeated(trace, 1 + static_cast<int>(kPairsInARound / trace.blocks));
  const Times real = measure({.name = trace.name, .pass = passes.events, .blocks = trace.blocks});
  const Times among = measure(churn("1,000 replaced among 1,000,000 live", 1000, 999'000));
  const Times all = measure(churn("any of 1,000,000 replaced", 1'000'000, 0));

  bool all_met =
      judge("pool/peer, at its worst with few blocks",
            std::max({one.pool / one.peer, some.pool / some.peer, real.pool / real.peer}), kBar);
  all_met &= judge("pool among 1,000,000 / pool with 1,000", among.pool / some.pool, 2);
  all_met &= judge("pool/peer, at its worst with 1,000,000",
                   std::max(among.pool / among.peer, all.pool / all.peer), 2 * kBar);
  return all_met;
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  try {
    const auto trace = count > 1 ? bench::read_trace(arguments[1]) : bench::generate_trace({}, 20);
    return bench::run(trace) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pool_pairs: %s\n", error.what());
    return 2;
  }
}
