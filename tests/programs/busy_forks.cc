// Forks from several threads while others allocate, map, and load and unload a library.
#include <dlfcn.h>
#include <ebbline/step.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

std::atomic<bool> g_failed;

void churn() {
  for (std::size_t size = 1; size < 300'000; size += 1 + (size / 16)) {
    errno = EDOM;
    void* volatile block = std::malloc(size);
    std::free(block);
    if (errno != EDOM) g_failed = true;
  }
  munmap(mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8192);
}

void fork_once() {
  const int child = fork();
  if (child == 0) {
    churn();
    _exit(static_cast<int>(g_failed));
  }
  int status = 1;
  if (waitpid(child, &status, 0) != child || status != 0) g_failed = true;
}

}  // namespace

int main() {
  for (int step = 0; step < 100; ++step) {
    {
      std::vector<std::jthread> threads;
      for (int pair = 0; pair < 2; ++pair) {
        threads.emplace_back(churn);
        threads.emplace_back(fork_once);
      }
      threads.emplace_back([] { dlclose(dlopen("libresolv.so.2", RTLD_NOW)); });
    }
    ebbline_step();
  }
  return static_cast<int>(g_failed);
}
