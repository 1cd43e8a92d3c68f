// Host memory: ranges of addresses, whose pages are mapped as they are needed.
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "pool/boundary.h"

namespace ebbline::pool {
namespace {

// What a refused call means. A want of memory is no failure.
bool refusal(const char* call) {
  if (errno == ENOMEM) return false;
  fail(EBBLINE_POOL_BACKEND_FAILED, "%s failed: %s", call,
       std::generic_category().message(errno).c_str());
}

class Host final : public Backend {
 public:
  Host() { traits_ = {.memory = "host", .alignment = 64, .range_size = 64 * 1024 * kMiB}; }

  std::optional<ebbline_pool_segment> acquire(std::uint64_t size) override {
    // A page more, so that the range can start at one and huge pages fit.
    const std::uint64_t page = traits_.page_size;
    void* mapping = mmap(nullptr, size + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED && !refusal("mmap")) return std::nullopt;
    const auto address = reinterpret_cast<std::uintptr_t>(mapping);
    const std::uint64_t skipped = round_up(address, page) - address;
    char* start = static_cast<char*>(mapping) + skipped;
    if (skipped != 0) munmap(mapping, skipped);
    munmap(start + size, page - skipped);
    return ebbline_pool_segment{.address = start};
  }

  void release(ebbline_pool_segment segment, std::uint64_t size) noexcept override {
    munmap(segment.address, size);
  }

  bool map(ebbline_pool_segment segment, std::uint64_t offset, std::uint64_t size) override {
    char* start = static_cast<char*>(segment.address) + offset;
    if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0) return refusal("mprotect");
    // Advice only, which NumPy gives for its own large arrays too.
    madvise(start, size, MADV_HUGEPAGE);
    return true;
  }

  void unmap(ebbline_pool_segment segment, std::uint64_t offset, std::uint64_t size) override {
    char* start = static_cast<char*>(segment.address) + offset;
    if (madvise(start, size, MADV_DONTNEED) != 0 && !refusal("madvise")) throw std::bad_alloc();
    // The memory is gone, so it does no harm if the kernel has no mapping to spare for this.
    mprotect(start, size, PROT_NONE);
  }

  Capacity capacity() override {
    Capacity found;
    std::ifstream table("/proc/meminfo");
    std::string name;
    for (std::uint64_t kib = 0; !found.available && table >> name >> kib; table.ignore(64, '\n')) {
      if (name == "MemTotal:") found.total = kib * 1024;
      if (name == "MemAvailable:") found.available = kib * 1024;
    }
    return found;
  }
};

}  // namespace
}  // namespace ebbline::pool

ebbline_pool_status ebbline_pool_create_host(const ebbline_pool_options* options,
                                             ebbline_pool** pool) {
  using namespace ebbline::pool;
  return guarded([&] { create_pool(std::make_unique<Host>(), options, pool); });
}
