// What each hooked call of the CUDA driver means for the books. A handler returns what the driver
// returned, and books nothing that failed.
#pragma once

#include "agent/devices/cuda/api.h"

namespace ebbline::agent::cuda {

using Size = std::size_t;

template <typename... Arguments>
using Handler = Result(Result (*next)(Arguments...), Arguments...);

Handler<Pointer*, Size> allocate;
Handler<Pointer*, Size*, Size, Size, unsigned> allocate_pitched;
Handler<Pointer*, Size, unsigned> allocate_managed;
Handler<Pointer> free_memory;
Handler<Size*, Size*> tell_free_memory;

Handler<void**, Size> allocate_pinned;
Handler<void**, Size, unsigned> allocate_pinned_with_flags;
Handler<void*, Size, unsigned> register_host;
Handler<void*> free_pinned;

Handler<Pointer*, Size, Handle> allocate_async;
Handler<Pointer*, Size, Handle, Handle> allocate_from_pool;
Handler<Pointer, Handle> free_async;
Handler<Handle, Size> trim_pool;
Handler<Handle> destroy_pool;

Handler<Physical*, Size, const AllocationProperties*, Flags> create_physical;
Handler<Physical*, void*> retain_physical;
Handler<Physical> release_physical;
Handler<Pointer, Size, Size, Physical, Flags> map_physical;
Handler<Pointer, Size> unmap_physical;

Handler<Handle*, const ArrayShape*> create_array;
Handler<Handle*, const Array3dShape*> create_array_3d;
Handler<Handle*, const Array3dShape*, unsigned> create_mipmapped_array;
Handler<Handle> destroy_array;

Handler<Handle, Handle> launch_graph;
Handler<Ordinal> trim_graphs;
Handler<Handle> begin_capture;
Handler<Handle, int> begin_capture_in_mode;
Handler<Handle, Handle, const Handle*, const void*, Size, int> begin_capture_to_graph;
Handler<Handle, Handle*> end_capture;

Handler<Handle> destroy_context;
Handler<Handle*, Ordinal> retain_primary_context;
Handler<Ordinal> release_primary_context;
Handler<Ordinal> reset_primary_context;

Handler<const char*, void**, int, Flags> get_address;
Handler<const char*, void**, int, Flags, int*> get_address_and_status;

// Each export, its handler, and the version from which cuGetProcAddress gives that form.
// cuMemAlloc and others without "_v2" have an old 32-bit ABI, and are left alone.
#define EBBLINE_CUDA_HOOKS(X)                                        \
  X(cuMemAlloc_v2, allocate, 3020)                                   \
  X(cuMemAllocPitch_v2, allocate_pitched, 3020)                      \
  X(cuMemFree_v2, free_memory, 3020)                                 \
  X(cuMemGetInfo_v2, tell_free_memory, 3020)                         \
  X(cuMemAllocManaged, allocate_managed, 6000)                       \
  X(cuMemAllocHost_v2, allocate_pinned, 3020)                        \
  X(cuMemHostAlloc, allocate_pinned_with_flags, 2020)                \
  X(cuMemFreeHost, free_pinned, 2000)                                \
  X(cuMemHostRegister, register_host, 4000)                          \
  X(cuMemHostRegister_v2, register_host, 6050)                       \
  X(cuMemHostUnregister, free_pinned, 4000)                          \
  X(cuMemAllocAsync, allocate_async, 11020)                          \
  X(cuMemAllocAsync_ptsz, allocate_async, 11020)                     \
  X(cuMemAllocFromPoolAsync, allocate_from_pool, 11020)              \
  X(cuMemAllocFromPoolAsync_ptsz, allocate_from_pool, 11020)         \
  X(cuMemFreeAsync, free_async, 11020)                               \
  X(cuMemFreeAsync_ptsz, free_async, 11020)                          \
  X(cuMemPoolTrimTo, trim_pool, 11020)                               \
  X(cuMemPoolDestroy, destroy_pool, 11020)                           \
  X(cuMemCreate, create_physical, 10020)                             \
  X(cuMemRetainAllocationHandle, retain_physical, 11000)             \
  X(cuMemRelease, release_physical, 10020)                           \
  X(cuMemMap, map_physical, 10020)                                   \
  X(cuMemUnmap, unmap_physical, 10020)                               \
  X(cuArrayCreate_v2, create_array, 3020)                            \
  X(cuArray3DCreate_v2, create_array_3d, 3020)                       \
  X(cuMipmappedArrayCreate, create_mipmapped_array, 5000)            \
  X(cuArrayDestroy, destroy_array, 2000)                             \
  X(cuMipmappedArrayDestroy, destroy_array, 5000)                    \
  X(cuGraphLaunch, launch_graph, 10000)                              \
  X(cuGraphLaunch_ptsz, launch_graph, 10000)                         \
  X(cuGraphUpload, launch_graph, 11010)                              \
  X(cuGraphUpload_ptsz, launch_graph, 11010)                         \
  X(cuDeviceGraphMemTrim, trim_graphs, 11040)                        \
  X(cuStreamBeginCapture, begin_capture, 10000)                      \
  X(cuStreamBeginCapture_ptsz, begin_capture, 10000)                 \
  X(cuStreamBeginCapture_v2, begin_capture_in_mode, 10010)           \
  X(cuStreamBeginCapture_v2_ptsz, begin_capture_in_mode, 10010)      \
  X(cuStreamBeginCaptureToGraph, begin_capture_to_graph, 12030)      \
  X(cuStreamBeginCaptureToGraph_ptsz, begin_capture_to_graph, 12030) \
  X(cuStreamEndCapture, end_capture, 10000)                          \
  X(cuStreamEndCapture_ptsz, end_capture, 10000)                     \
  X(cuCtxDestroy, destroy_context, 2000)                             \
  X(cuCtxDestroy_v2, destroy_context, 4000)                          \
  X(cuDevicePrimaryCtxRetain, retain_primary_context, 7000)          \
  X(cuDevicePrimaryCtxRelease, release_primary_context, 7000)        \
  X(cuDevicePrimaryCtxRelease_v2, release_primary_context, 11000)    \
  X(cuDevicePrimaryCtxReset, reset_primary_context, 7000)            \
  X(cuDevicePrimaryCtxReset_v2, reset_primary_context, 11000)        \
  X(cuGetProcAddress, get_address, 11030)                            \
  X(cuGetProcAddress_v2, get_address_and_status, 12000)

}  // namespace ebbline::agent::cuda
