// Usage: leak_through CALL [fixed]. Each of 200 steps gets 64 KiB through that call, amid churn.
#include <ebbline/step.h>
#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t kSize = 65536;
constexpr int kSteps = 200;
constexpr std::align_val_t kAlignment{256};
void* volatile g_block;

void* map(std::size_t size) {
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);  // mmap
}

void take(std::string_view call, std::size_t step) {
  void* block = nullptr;
  if (call == "malloc") block = malloc(kSize);                              // malloc
  if (call == "calloc") block = calloc(kSize, 1);                           // calloc
  if (call == "memalign") block = memalign(64, kSize);                      // memalign
  if (call == "aligned_alloc") block = aligned_alloc(64, kSize);            // aligned_alloc
  if (call == "posix_memalign") step += posix_memalign(&block, 64, kSize);  // posix_memalign
  if (call == "valloc") block = valloc(kSize);                              // valloc
  if (call == "realloc") block = realloc(g_block, kSize * step);            // realloc
  if (call == "reallocarray") block = reallocarray(g_block, kSize, step);   // reallocarray
  if (call == "new") block = new char[kSize];                               // new
  if (call == "nothrow") block = operator new(kSize, std::nothrow);         // nothrow
  if (call == "aligned_new") block = operator new(kSize, kAlignment);       // aligned_new
  if (call == "mmap") {
    block = map(3 * kSize);
    munmap(static_cast<char*>(block) + kSize, 2 * kSize);
  }
  if (call == "mremap") {
    if (step == 1) g_block = map(kSize);
    block = mremap(g_block, kSize * step, kSize * (step + 1), MREMAP_MAYMOVE);  // mremap
  }
  g_block = block;
}

void give_back(std::string_view call) {
  if (call == "new") {
    delete[] static_cast<char*>(g_block);
  } else if (call == "mmap") {
    munmap(g_block, kSize);
  } else {
    free(g_block);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view call = argv[1];
  for (std::size_t step = 1; step <= kSteps; ++step) {
    std::vector<std::vector<char>> churn;
    for (std::size_t size = 1; size < 1 << 20; size *= 3) churn.emplace_back(size);
    if (call == "thread") {
      std::thread(take, "malloc", step).join();
    } else {
      take(call, step);
    }
    if (argc > 2) give_back(call);
    ebbline_step();
  }
}
