// Stands for a library such as cuDNN, which allocates behind the pool's back.
#include <cuda.h>

extern "C" int workspace(std::size_t size, bool keep) {
  CUdeviceptr block = 0;
  const CUresult result = cuMemAlloc(&block, size);
  return result == CUDA_SUCCESS && !keep ? cuMemFree(block) : result;
}
