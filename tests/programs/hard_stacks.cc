// Leaks from beneath an inlined function, a frame of varying size and a realigned one.
#include <alloca.h>
#include <ebbline/step.h>

#include <array>
#include <cstdlib>

void* volatile g_block;

[[gnu::always_inline]] inline void inlined() {
  g_block = std::malloc(1 << 20);  // LEAK
}

[[gnu::noinline]] void varying(int size) {
  g_block = alloca(size);
  inlined();
}

[[gnu::noinline]] void realigned(int size) {
  alignas(128) std::array<char, 128> aligned;
  g_block = aligned.data();
  g_block = alloca(size);
  varying(size);
  g_block = nullptr;
}

int main() {
  for (int step = 1; step <= 50; ++step) {
    realigned(step * 16);
    ebbline_step();
  }
}
