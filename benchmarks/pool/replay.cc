// Usage: pool_replay [TRACE.csv...]. Replays those traces and some generated ones on the pool and
// on PyTorch's rules, and prints peak reserved over peak live. Exits 1 if a bar is missed.
#include <cstdio>
#include <ebbline/pool.hpp>
#include <vector>

#include "paper_device.h"
#include "torch_rules.h"
#include "trace.h"

namespace bench {
namespace {

using Kind = Event::Kind;

constexpr int kSteps = 200;
constexpr int kWarmUp = 10;
constexpr std::uint32_t kSeeds = 10;
constexpr double kRecordedBar = 1.05;

struct Result {
  double ratio = 0;
  double memory_calls = 0;  // in a step, after the warm-up
  double fence_calls = 0;
};

Result on_pool(const Trace& trace, bool has_virtual_memory, int warm_up) {
  PaperDevice device;
  const ebbline_pool_backend backend = device.backend(has_virtual_memory);
  ebbline::Pool pool({}, ebbline_pool_create_custom, &backend);
  std::vector<ebbline::Pool::Block> blocks(trace.blocks);
  int steps = 0;
  for (const Event& event : trace.events) {
    void* stream = reinterpret_cast<void*>(std::uintptr_t{event.stream});
    ++device.now;
    switch (event.kind) {
      case Kind::kAllocate:
        blocks[event.id] = pool.allocate(event.bytes, {.stream = stream});
        break;
      case Kind::kAlsoUse: pool.record_stream(blocks[event.id], stream); break;
      case Kind::kFree: pool.free(blocks[event.id]); break;
      case Kind::kStep:
        pool.step();
        if (++steps == warm_up) device.memory_calls = device.fence_calls = 0;
    }
  }
  const auto per = [](auto amount, auto unit) {
    return static_cast<double>(amount) / static_cast<double>(unit);
  };
  return {.ratio = per(pool.stats().peak_reserved, pool.stats().peak_used),
          .memory_calls = per(device.memory_calls, steps - warm_up),
          .fence_calls = per(device.fence_calls, steps - warm_up)};
}

double on_torch_rules(const Trace& trace) {
  TorchRules rules;
  std::vector<std::uint64_t> addresses(trace.blocks);
  std::vector<bool> is_shared(trace.blocks);
  std::uint64_t now = 0;
  std::uint64_t live = 0;
  std::uint64_t peak = 0;
  for (const Event& event : trace.events) {
    const std::uint64_t bytes = (event.bytes + 511) / 512 * 512;
    ++now;
    if (event.kind == Kind::kAllocate) {
      addresses[event.id] = rules.allocate(bytes, event.stream, now);
      peak = std::max(peak, live += bytes);
    } else if (event.kind == Kind::kAlsoUse) {
      is_shared[event.id] = true;
    } else if (event.kind == Kind::kFree) {
      is_shared[event.id] ? rules.free_at(addresses[event.id], now + PaperDevice::kLag)
                          : rules.free(addresses[event.id]);
      live -= bytes;
    }
  }
  return static_cast<double>(rules.reserved()) / static_cast<double>(peak);
}

struct Row {
  Result paged;
  Result fixed;
  double torch = 0;

  double waste() const { return (paged.ratio - 1) / (torch - 1); }
};

Row measure(const Trace& trace, int warm_up) {
  return {on_pool(trace, true, warm_up), on_pool(trace, false, warm_up), on_torch_rules(trace)};
}

bool print(const std::string& name, const Row& row, const char* bar, bool is_met) {
  std::printf("%-28s %7.3f %7.3f %7.2f %7.3f %8.2f %8.2f   %s: %s\n", name.c_str(), row.paged.ratio,
              row.torch, row.waste(), row.fixed.ratio, row.paged.memory_calls,
              row.paged.fence_calls, bar, is_met ? "met" : "MISSED");
  return is_met;
}

bool run(const std::vector<Trace>& recorded) {
  std::printf("%-28s %7s %7s %7s %7s %17s\n", "", "", "", "waste", "fixed", "calls in a step");
  std::printf("%-28s %7s %7s %7s %7s %8s %8s\n", "trace", "pool", "PyTorch", "share", "segm.",
              "memory", "fences");
  bool all_met = true;
  for (const Trace& trace : recorded) {
    const Row row = measure(repeated(trace, 3), 1);
    all_met &= print(
        trace.name, row, "at most 1.05, no calls",
        row.paged.ratio <= kRecordedBar && row.paged.memory_calls + row.paged.fence_calls == 0);
  }
  for (const std::uint32_t streams : {1, 3, 5}) {
    const Trace trace = generate_trace({.streams = streams}, kSteps);
    const Row row = measure(trace, kWarmUp);
    // A block that two streams use needs a fence in any allocator.
    all_met &= print(trace.name, row, streams == 1 ? "no calls" : "no calls for memory",
                     row.paged.memory_calls + (streams == 1 ? row.paged.fence_calls : 0) == 0);
  }
  for (const std::uint32_t streams : {1, 3, 5}) {
    Row worst;
    std::string name;
    for (std::uint32_t seed = 1; seed <= kSeeds; ++seed) {
      const Trace trace =
          generate_trace({.varies = true, .streams = streams, .seed = seed}, kSteps);
      const Row row = measure(trace, kWarmUp);
      if (seed == 1 || row.waste() > worst.waste()) worst = row;
      name = trace.name;
    }
    all_met &= print(name, worst, "half the waste, worst seed", worst.waste() <= 0.5);
  }
  return all_met;
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  try {
    std::vector<bench::Trace> recorded;
    for (int index = 1; index < count; ++index)
      recorded.push_back(bench::read_trace(arguments[index]));
    return bench::run(recorded) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pool_replay: %s\n", error.what());
    return 2;
  }
}
