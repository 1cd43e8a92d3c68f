// The calls that device_calls times, doing nothing. It is no driver, and is never installed.
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
namespace c10 {
struct Device {
  std::int8_t type;
  std::int8_t index;
};
void reportMemoryUsageToProfiler(void* /*block*/, std::int64_t /*change*/, std::size_t /*used*/,
                                 std::size_t /*reserved*/, Device /*device*/) {}
}  // namespace c10

extern "C" {
int cuCtxGetDevice(int* device) { return *device = 0; }
int cuMemFree_v2(unsigned long long /*block*/) { return 0; }
int cuMemAlloc_v2(unsigned long long* block, std::size_t size) {
  static unsigned long long next = 1 << 30;
  *block = next += size;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
