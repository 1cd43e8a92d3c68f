// Compiles only if the pool's declarations agree with NVIDIA's headers.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier): declares every form
#include <cuda.h>

#include <type_traits>

#include "pool/backends/cuda_api.h"

namespace {

using namespace ebbline::pool::cuda;

// What an argument is to the ABI: its size, or that of what it points to. Handles are opaque.
template <typename T>
constexpr std::size_t shape() {
  using Target = std::remove_pointer_t<T>;
  if constexpr (!std::is_pointer_v<T>) {
    return sizeof(T);
  } else if constexpr (requires { sizeof(Target); }) {
    return 1000 + shape<Target>();
  } else {
    return 1000;
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool agrees(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return ((shape<Ours>() == shape<Theirs>()) && ...);
}

#define CHECK(name, ...) \
  static_assert(agrees(static_cast<Result (*)(__VA_ARGS__)>(nullptr), decltype(&::name){}));
EBBLINE_POOL_CUDA_CALLS(CHECK)

static_assert(kSuccess == CUDA_SUCCESS && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY &&
              kNotReady == CUDA_ERROR_NOT_READY &&
              kCaptureImplicit == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
static_assert(kHasVirtualMemory == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED &&
              kPinned == CU_MEM_ALLOCATION_TYPE_PINNED &&
              kLocationDevice == CU_MEM_LOCATION_TYPE_DEVICE &&
              kReadWrite == CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
              kMinimumGranularity == CU_MEM_ALLOC_GRANULARITY_MINIMUM &&
              kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED &&
              kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(offsetof(AllocationProperties, location) == offsetof(CUmemAllocationProp, location) &&
              offsetof(AllocationProperties, flags) == offsetof(CUmemAllocationProp, allocFlags) &&
              offsetof(Location, id) == offsetof(CUmemLocation, id) &&
              offsetof(Access, flags) == offsetof(CUmemAccessDesc, flags));

}  // namespace
