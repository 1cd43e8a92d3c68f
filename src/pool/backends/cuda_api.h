// The part of the CUDA driver API that the pool uses, so that building needs no toolkit. A test
// holds all of it against NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>

namespace ebbline::pool::cuda {

using Result = int;
using Device = int;
using Pointer = unsigned long long;
using Flags = unsigned long long;
using Physical = unsigned long long;  // a handle from cuMemCreate
using Handle = void*;                 // a context, stream or event

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotReady = 600;
inline constexpr Result kCaptureImplicit = 906;

inline constexpr int kHasVirtualMemory = 102;
inline constexpr int kPinned = 1;
inline constexpr int kLocationDevice = 1;
inline constexpr int kReadWrite = 3;
inline constexpr int kMinimumGranularity = 0;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr std::size_t kPerThreadStream = 2;

struct Location {
  int type = kLocationDevice;
  int id = 0;
};

struct AllocationProperties {
  int type = kPinned;
  int handle_types = 0;
  Location location;
  void* windows_metadata = nullptr;
  std::array<unsigned char, 8> flags{};
};

struct Access {
  Location location;
  int flags = kReadWrite;
};

#define EBBLINE_POOL_CUDA_CALLS(X)                                                 \
  X(cuInit, unsigned)                                                              \
  X(cuGetErrorName, Result, const char**)                                          \
  X(cuDeviceGet, Device*, int)                                                     \
  X(cuDeviceGetCount, int*)                                                        \
  X(cuDeviceGetAttribute, int*, int, Device)                                       \
  X(cuDeviceCanAccessPeer, int*, Device, Device)                                   \
  X(cuDeviceTotalMem_v2, std::size_t*, Device)                                     \
  X(cuDevicePrimaryCtxRetain, Handle*, Device)                                     \
  X(cuDevicePrimaryCtxRelease_v2, Device)                                          \
  X(cuCtxPushCurrent_v2, Handle)                                                   \
  X(cuCtxPopCurrent_v2, Handle*)                                                   \
  X(cuCtxSynchronize)                                                              \
  X(cuMemGetInfo_v2, std::size_t*, std::size_t*)                                   \
  X(cuMemAlloc_v2, Pointer*, std::size_t)                                          \
  X(cuMemFree_v2, Pointer)                                                         \
  X(cuMemGetAllocationGranularity, std::size_t*, const AllocationProperties*, int) \
  X(cuMemAddressReserve, Pointer*, std::size_t, std::size_t, Pointer, Flags)       \
  X(cuMemAddressFree, Pointer, std::size_t)                                        \
  X(cuMemCreate, Physical*, std::size_t, const AllocationProperties*, Flags)       \
  X(cuMemRelease, Physical)                                                        \
  X(cuMemMap, Pointer, std::size_t, std::size_t, Physical, Flags)                  \
  X(cuMemUnmap, Pointer, std::size_t)                                              \
  X(cuMemSetAccess, Pointer, std::size_t, const Access*, std::size_t)              \
  X(cuEventCreate, Handle*, unsigned)                                              \
  X(cuEventRecord, Handle, Handle)                                                 \
  X(cuEventQuery, Handle)                                                          \
  X(cuEventSynchronize, Handle)                                                    \
  X(cuEventDestroy_v2, Handle)                                                     \
  X(cuStreamIsCapturing, Handle, int*)                                             \
  X(cuThreadExchangeStreamCaptureMode, int*)

}  // namespace ebbline::pool::cuda
