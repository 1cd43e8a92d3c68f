// Compiles only if our declarations agree with NVIDIA's headers.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier): declares every form
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvml.h>

#include <type_traits>

#include "agent/devices/cuda/handlers.h"
#include "collector/nvml.h"

namespace {

using namespace ebbline::agent::cuda;

// A void pointer may stand for any pointer, and an int for an enumeration.
template <typename Ours, typename Theirs>
constexpr bool is_like() {
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs> ||
                sizeof(Ours) != sizeof(Theirs)) {  // NOLINT(bugprone-sizeof-expression)
    return false;
  } else if constexpr (std::is_pointer_v<Ours>) {
    using Target = std::remove_pointer_t<Ours>;
    if constexpr (std::is_void_v<Target> || std::is_class_v<Target>) {
      return true;
    } else {
      return is_like<Target, std::remove_pointer_t<Theirs>>();
    }
  } else {
    return true;
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool agrees(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (is_like<Ours, Theirs>() && ...);
}

template <typename Next, typename... Arguments>
Next next_of(Result (*handler)(Next, Arguments...));

#define CHECK_HOOK(name, handler, version) \
  static_assert(agrees(decltype(next_of(handler)){}, decltype(&::name){}));
EBBLINE_CUDA_HOOKS(CHECK_HOOK)
#define CHECK_QUERY(name, ...) \
  static_assert(agrees(static_cast<Result (*)(__VA_ARGS__)>(nullptr), decltype(&::name){}));
EBBLINE_CUDA_QUERIES(CHECK_QUERY)

static_assert(kKnownVersion <= CUDA_VERSION);
static_assert(kSuccess == CUDA_SUCCESS && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY &&
              kNotFound == CUDA_ERROR_NOT_FOUND);
static_assert(kCaptureInvalidated == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED &&
              kCaptureUnjoined == CUDA_ERROR_STREAM_CAPTURE_UNJOINED &&
              kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kLocationDevice == CU_MEM_LOCATION_TYPE_DEVICE &&
              kMemoryTypeHost == CU_MEMORYTYPE_HOST &&
              kDeviceIntegrated == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(kPointerMemoryType == CU_POINTER_ATTRIBUTE_MEMORY_TYPE &&
              kPointerOrdinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL &&
              kPointerPool == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE);
static_assert(kPoolReserved == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT &&
              kGraphUsed == CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT &&
              kGraphReserved == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
static_assert(kArrayLayered == CUDA_ARRAY3D_LAYERED && kArrayCubemap == CUDA_ARRAY3D_CUBEMAP &&
              kArraySparse == CUDA_ARRAY3D_SPARSE &&
              kArrayDeferred == CUDA_ARRAY3D_DEFERRED_MAPPING);

#define CHECK_FIELD(ours, our_field, theirs, their_field) \
  static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field))
CHECK_FIELD(AllocationProperties, location_type, CUmemAllocationProp, location.type);
CHECK_FIELD(AllocationProperties, location_id, CUmemAllocationProp, location.id);
CHECK_FIELD(ArrayShape, height, CUDA_ARRAY_DESCRIPTOR, Height);
CHECK_FIELD(ArrayShape, format, CUDA_ARRAY_DESCRIPTOR, Format);
CHECK_FIELD(ArrayShape, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
CHECK_FIELD(Array3dShape, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
CHECK_FIELD(Array3dShape, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
CHECK_FIELD(Array3dShape, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
CHECK_FIELD(Array3dShape, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
CHECK_FIELD(ebbline::collector::Nvml::ProcessInfo, used_memory, nvmlProcessInfo_t, usedGpuMemory);
static_assert(sizeof(ebbline::collector::Nvml::ProcessInfo) == sizeof(nvmlProcessInfo_t));

}  // namespace
