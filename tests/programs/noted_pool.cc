// Usage: noted_pool host|opencl:0. A pool that takes 16 MiB at a time and never reuses a block,
// used by four threads, one of which forgets 1 MiB in each step.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <ebbline/note.h>
#include <ebbline/step.h>

#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr std::uint64_t kMiB = 1 << 20;
void* volatile g_segment;

[[gnu::noinline]] void grow(std::string_view memory) {
  static cl_context context =
      memory == "host"
          ? nullptr
          : clCreateContextFromType(nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, nullptr);
  g_segment = context != nullptr ? clCreateBuffer(context, 0, 16 * kMiB, nullptr, nullptr)
                                 : std::malloc(16 * kMiB);
}

void churn(int pool, std::uint64_t first) {
  for (std::uint64_t block = first; block < first + 3000; ++block)
    ebbline_note_alloc(pool, block, 256);
  for (std::uint64_t block = first; block < first + 3000; ++block) ebbline_note_free(pool, block);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const int pool = ebbline_note_pool("arena", arguments[1]);
  if (ebbline_note_pool("arena", arguments[1]) != pool || ebbline_note_pool("other", "cuda:") != 0)
    return 1;
  ebbline_note_alloc(77, 1, kMiB);
  for (std::uint64_t step = 0; step < 100; ++step) {
    if (step % 16 == 0) {
      grow(arguments[1]);
      ebbline_note_reserved(pool, (step + 16) * kMiB);
    }
    {
      std::vector<std::jthread> threads;
      for (const std::uint64_t first : {10'000, 20'000, 30'000})
        threads.emplace_back(churn, pool, first);
      ebbline_note_alloc(pool, step, kMiB);  // LEAK
    }
    ebbline_step();
  }
}
