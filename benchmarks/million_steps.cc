// A million steps whose live bytes differ at each boundary, from many stacks, with a small leak.
#include <ebbline/step.h>

#include <array>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

// Each path through the recursion is another stack.
[[gnu::noinline]] void* allocate(unsigned path, std::size_t size) {  // NOLINT(misc-no-recursion)
  void* block = nullptr;
  if (path <= 1) {
    block = std::malloc(size);
  } else if (path % 2 == 0) {  // NOLINT(bugprone-branch-clone): two return addresses
    block = allocate(path / 2, size);
    asm volatile("# even" : "+r"(block));
  } else {
    block = allocate(path / 2, size);
    asm volatile("# odd" : "+r"(block));
  }
  return block;
}

}  // namespace

int main() {
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the same job each time
  std::array<void*, 512> window{};
  for (int step = 0; step < 1'000'000; ++step) {
    for (int call = 0; call < 100; ++call) {
      void*& block = window.at(random() % window.size());
      std::free(block);
      block = allocate(random() % 256, 1 + (random() % (16U << (random() % 12))));
    }
    void* leaked = std::malloc(40);
    asm volatile("" : : "r"(leaked) : "memory");
    ebbline_step();  // NOLINT(clang-analyzer-unix.Malloc)
  }
}
