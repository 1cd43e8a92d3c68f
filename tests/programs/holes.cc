// Usage: holes moves|leaks|trims main|thread. Each step frees a buffer that the next, larger one
// does not fit, behind a small record. The records are a fixed set, unless it `leaks` them.
#include <ebbline/step.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>

namespace {

constexpr std::size_t kRecord = 3000;
std::array<void* volatile, 120> g_records;
void* volatile g_buffer;

void run(std::string_view mode) {
  for (auto& record : g_records)
    record = mode == "leaks" ? nullptr : std::realloc(std::malloc(1 << 20), kRecord);
  for (std::size_t step = 0; step < g_records.size(); ++step) {
    const std::size_t size = (1 << 20) + (step * 8192);
    g_buffer = std::memset(std::malloc(size), 1, size);
    void* beyond = std::malloc(size);
    std::free(g_records.at(step));
    g_records.at(step) = std::realloc(beyond, kRecord);
    std::free(g_buffer);
    if (mode == "trims" && step % 5 == 0) malloc_trim(0);
    usleep(8000);
    ebbline_step();
  }
}

}  // namespace

int main(int /*count*/, char** arguments) {
  // Where the threshold drifts in a long job, unless the user has set it.
  if (std::getenv("MALLOC_MMAP_THRESHOLD_") == nullptr) mallopt(M_MMAP_THRESHOLD, 32 << 20);
  if (std::string_view(arguments[2]) == "thread") {
    std::thread(run, arguments[1]).join();
  } else {
    run(arguments[1]);
  }
}
