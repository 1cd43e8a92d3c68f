// A stand-in for as much of cudart as PyTorch needs to allocate, on top of the stand-in driver.
// The real one refuses that driver. With this preloaded, PyTorch's real caching allocator runs.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>

namespace {

cudaError_t in_context() {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  return static_cast<cudaError_t>(cuCtxSetCurrent(context));
}

// Both APIs give out of memory the number 2.
cudaError_t same(CUresult result) { return static_cast<cudaError_t>(result); }

template <typename T>
cudaError_t answer(T* place, T value) {
  if (place != nullptr) *place = value;
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
// clang-format off
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { in_context(); return answer(device, 0); }
cudaError_t cudaSetDevice(int) { return in_context(); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* most) { answer(least, 0); return answer(most, -1); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return answer(value, 0); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) { return answer(status, cudaStreamCaptureStatusNone); }
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t, cudaStreamCaptureStatus* status, unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) { return answer(status, cudaStreamCaptureStatusNone); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return same(cuMemGetInfo(free, total)); }
cudaError_t cudaMalloc(void** block, size_t size) { return same(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(block), size)); }
cudaError_t cudaFree(void* block) { return block != nullptr ? same(cuMemFree(reinterpret_cast<CUdeviceptr>(block))) : in_context(); }
cudaError_t cudaMallocAsync(void** block, size_t size, cudaStream_t stream) { return same(cuMemAllocAsync(reinterpret_cast<CUdeviceptr*>(block), size, stream)); }
cudaError_t cudaFreeAsync(void* block, cudaStream_t stream) { return same(cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(block), stream)); }
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) { return same(cuDeviceGetDefaultMemPool(pool, device)); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t kept) { return same(cuMemPoolTrimTo(pool, kept)); }
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr what, void* value) { return same(cuMemPoolGetAttribute(pool, static_cast<CUmemPool_attribute>(what), value)); }
cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType what, void* value) { return same(cuDeviceGetGraphMemAttribute(device, static_cast<CUgraphMem_attribute>(what), value)); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return same(cuStreamCreate(stream, 0)); }
// clang-format on

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  properties->major = 9;
  properties->multiProcessorCount = 1;
  std::snprintf(properties->name, sizeof properties->name, "Stand-in GPU");
  return same(cuDeviceTotalMem(&properties->totalGlobalMem, device));
}

// PyTorch insists on finding many functions that it then never calls.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  cuGetProcAddress(name, function, static_cast<int>(version), flags, nullptr);
  if (*function == nullptr)
    *function = reinterpret_cast<void*>(+[] { return CUDA_ERROR_NOT_SUPPORTED; });
  return answer(status, cudaDriverEntryPointSuccess);
}
// NOLINTEND(readability-identifier-naming)
