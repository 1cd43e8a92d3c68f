// Usage: device_calls pool|driver COUNT REQUEST_FD REPLY_FD. For each byte that it reads, it makes
// COUNT allocations and frees of 32 sizes, from 40 frames deep, with 1,000 blocks live.
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>

// NOLINTBEGIN(readability-identifier-naming)
namespace c10 {
struct Device {
  std::int8_t type;
  std::int8_t index;
};
void reportMemoryUsageToProfiler(void*, std::int64_t, std::size_t, std::size_t, Device);
}  // namespace c10
extern "C" int cuMemAlloc_v2(unsigned long long* block, std::size_t size);
extern "C" int cuMemFree_v2(unsigned long long block);
// NOLINTEND(readability-identifier-naming)

namespace {

std::array<unsigned long long, 1000> g_blocks;

void replace(std::size_t index, bool in_pool) {
  const auto size = static_cast<std::int64_t>((512 + (index % 2 * 256)) << (index % 32 / 2));
  if (in_pool) {
    void* block = &g_blocks.at(index);
    c10::reportMemoryUsageToProfiler(block, -size, 0, 1ULL << 32, {.type = 1, .index = 0});
    c10::reportMemoryUsageToProfiler(block, size, 0, 1ULL << 32, {.type = 1, .index = 0});
  } else {
    cuMemFree_v2(g_blocks.at(index));
    cuMemAlloc_v2(&g_blocks.at(index), size);
  }
}

[[gnu::noinline]] void churn(int depth, bool in_pool, std::size_t count) {
  if (depth > 0) churn(depth - 1, in_pool, count);
  for (std::size_t call = 0; depth == 0 && call < count; ++call)
    replace(call % g_blocks.size(), in_pool);
  asm volatile("");  // keeps the recursion from becoming a loop
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const int requests = std::stoi(argv[3]);
  const int replies = std::stoi(argv[4]);
  dprintf(replies, "%d\n", getpid());
  for (char request = 0; read(requests, &request, 1) == 1; dprintf(replies, "\n")) {
    churn(40, std::string(argv[1]) == "pool", std::stoul(argv[2]));
  }
}
