// Usage: malloc_pairs THREADS PAIRS REQUEST_FD REPLY_FD. For each byte that it reads, each thread
// makes PAIRS calls of malloc and free, in sizes that glibc serves from its fastest path.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

void churn(long pairs) {
  for (long pair = 0; pair < pairs; ++pair) {
    void* block = std::malloc(16 + ((pair & 7) * 32));
    asm volatile("" : : "r"(block) : "memory");
    std::free(block);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const int threads = std::stoi(argv[1]);
  const long pairs = std::stol(argv[2]);
  const int requests = std::stoi(argv[3]);
  const int replies = std::stoi(argv[4]);
  dprintf(replies, "%d\n", getpid());
  for (char request = 0; read(requests, &request, 1) == 1; dprintf(replies, "\n")) {
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads; ++thread) others.emplace_back(churn, pairs);
    churn(pairs);
  }
}
