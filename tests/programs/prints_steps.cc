// Leaks 1 MiB in each step, and only prints its steps, through stdio's buffer.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

void* volatile g_block;

int main() {
  for (int step = 1; step <= 60; ++step) {
    g_block = std::malloc(1 << 20);  // LEAK
    std::printf("iter %d\n", step);
    usleep(10000);
  }
}
