#include "agent/runtimes/python/idle_tuples.h"

#include <array>

#include "agent/runtimes/python/frames.h"
#include "agent/runtimes/python/pools.h"
#include "agent/sampling/live_table.h"
#include "agent/session.h"

namespace ebbline::agent::python {
namespace {

constexpr std::size_t kLists = 20;
constexpr int kLongestList = 2000;
constexpr std::uintptr_t kCollectorHeader = 16;
constexpr std::uintptr_t kLargestInterpreter = 512 << 10;
constexpr int kGrowthBetweenWalks = 8;

struct FreeList {
  std::uintptr_t head;   // where the pointer to its first tuple is kept
  std::uintptr_t count;  // where its length is kept
  unsigned size_class;   // 0 for a list that is not in use
};

std::array<FreeList, kLists> g_lists;
std::uintptr_t g_next_in_tuple;
void* g_interpreter;
void* (*g_current_interpreter)();
void* (*g_new_tuple)(long);
void (*g_release)(void*);
std::atomic<int> g_idle;
std::atomic<int> g_idle_at_walk;

// Up to 3.13 an array of heads is followed by one of counts. 3.14 has an array of pairs.
FreeList list_at(std::uintptr_t first_head, std::size_t index, int minor_version) {
  if (minor_version >= 14) {
    return {.head = first_head + (16 * index), .count = first_head + (16 * index) + 8};
  }
  return {.head = first_head + (8 * index), .count = first_head + (8 * kLists) + (4 * index)};
}

// Whether freeing a tuple of this length puts it on the list. If so, notes its size class.
bool confirm(FreeList& list, long length) {
  if (!is_readable(list.head) || !is_readable(list.count)) return false;
  void* tuple = g_new_tuple(length);
  const int before = load<int>(list.count);
  g_release(tuple);
  if (load<void*>(list.head) != tuple || load<int>(list.count) != before + 1) return false;
  if (in_pool(tuple)) list.size_class = pool_class(tuple);
  return true;
}

}  // namespace

// The lists lie deep in the interpreter's state, at offsets that change between patch releases.
// So a tuple is freed, and the state is searched for its address.
void find_idle_tuples(int minor_version) {
  constexpr std::size_t kTrialIndex = 6;
  if (!look_up(RTLD_DEFAULT, "PyInterpreterState_Get", g_current_interpreter) ||
      !look_up(RTLD_DEFAULT, "PyTuple_New", g_new_tuple) ||
      !look_up(RTLD_DEFAULT, "Py_DecRef", g_release)) {
    return;
  }
  const auto length_of = [&](std::size_t index) {
    return static_cast<long>(minor_version == 10 ? index : index + 1);
  };
  void* tuple = g_new_tuple(length_of(kTrialIndex));
  g_release(tuple);
  g_interpreter = g_current_interpreter();
  g_next_in_tuple = minor_version >= 14 ? 0 : 24;
  const std::uintptr_t start = address_of(g_interpreter);
  for (std::uintptr_t at = start; at < start + kLargestInterpreter; at += 8) {
    if (at % 4096 == 0 && !is_readable(at)) return;
    if (load<void*>(at) != tuple) continue;
    const std::uintptr_t first_head = at - list_at(0, kTrialIndex, minor_version).head;
    FreeList trial = list_at(first_head, kTrialIndex, minor_version);
    if (!confirm(trial, length_of(kTrialIndex))) continue;
    for (std::size_t index = 0; index < kLists; ++index) {
      FreeList list = list_at(first_head, index, minor_version);
      if (length_of(index) > 0 && confirm(list, length_of(index))) g_lists[index] = list;
    }
    return;
  }
}

void count_idle_tuples() {
  if (!interpreter_is_readable()) return;
  std::array<std::uint32_t, wire::kPythonClasses> blocks{};
  int total = 0;
  for (const FreeList& list : g_lists) {
    const int count = list.size_class != 0 ? load<int>(list.count) : 0;
    if (count <= 0) continue;
    blocks[list.size_class - wire::kFirstPythonClass] += count;
    total += count;
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    g_segment->idle_blocks[index].store(blocks[index], std::memory_order_relaxed);
  }
  g_idle.store(total, std::memory_order_relaxed);
}

void retire_idle_tuples() {
  // A walk is due once the lists have grown from their lowest since the last one.
  const int idle = g_idle.load(std::memory_order_relaxed);
  const int walked = g_idle_at_walk.load(std::memory_order_relaxed);
  if (idle < walked) g_idle_at_walk.store(idle, std::memory_order_relaxed);
  if (idle < walked + kGrowthBetweenWalks + (walked / 64)) return;
  // Another interpreter's GIL does not guard these lists.
  if (!interpreter_is_readable() || g_current_interpreter() != g_interpreter) return;
  g_idle_at_walk.store(idle, std::memory_order_relaxed);
  for (const FreeList& list : g_lists) {
    const char* tuple = list.size_class != 0 ? load<const char*>(list.head) : nullptr;
    for (int seen = 0; seen < kLongestList && in_pool(tuple); ++seen) {
      if (may_be_sampled(tuple - kCollectorHeader)) retire_sample(tuple - kCollectorHeader);
      tuple = load<const char*>(address_of(tuple) + g_next_in_tuple);
    }
  }
}

}  // namespace ebbline::agent::python
