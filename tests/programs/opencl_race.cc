// Eight threads in each of four processes take buffers until they are refused, give some back, and
// go on. Prints the most MiB that were held together, and how often they were refused.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <deque>
#include <thread>
#include <vector>

namespace {

struct Score {
  std::atomic<long> held;
  std::atomic<long> most;
  std::atomic<long> refusals;
  std::atomic<long> other_errors;
};

void race(cl_context context, Score& score, long mebibytes) {
  std::deque<cl_mem> buffers;
  const auto give_back = [&] {
    score.held -= mebibytes;
    clReleaseMemObject(buffers.front());
    buffers.pop_front();
  };
  for (int round = 0; round < 1500; ++round) {
    cl_int error = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context, 0, mebibytes << 20, nullptr, &error);
    if (buffer == nullptr) {
      ++(error == CL_MEM_OBJECT_ALLOCATION_FAILURE ? score.refusals : score.other_errors);
      if (!buffers.empty()) give_back();
      continue;
    }
    buffers.push_back(buffer);
    const long held = score.held += mebibytes;
    for (long most = score.most; held > most && !score.most.compare_exchange_weak(most, held);) {
    }
  }
  while (!buffers.empty()) give_back();
}

}  // namespace

int main() {
  auto& score = *static_cast<Score*>(
      mmap(nullptr, sizeof(Score), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int process = 0; process < 4; ++process) {
    if (fork() != 0) continue;
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    std::vector<std::jthread> threads;
    for (long size = 1; size <= 8; ++size)
      threads.emplace_back(race, context, std::ref(score), size);
    return 0;
  }
  while (wait(nullptr) > 0) {
  }
  std::printf("%ld %ld %ld\n", score.most.load(), score.refusals.load(), score.other_errors.load());
}
