// A back end that the owner gives as a table of C functions.
#include <bit>

#include "pool/boundary.h"

namespace ebbline::pool {
namespace {

void check(ebbline_pool_status status, const char* function) {
  if (status != EBBLINE_POOL_OK)
    fail(EBBLINE_POOL_BACKEND_FAILED, "the back end's %s failed with status %d", function, status);
}

bool is_granted(ebbline_pool_status status, const char* function) {
  if (status != EBBLINE_POOL_OUT_OF_MEMORY) check(status, function);
  return status == EBBLINE_POOL_OK;
}

class CustomFence final : public Fence {
 public:
  CustomFence(const ebbline_pool_backend& table, void* stream) : table_(table) {
    check(table.record_fence(table.context, stream, &fence_), "record_fence");
  }
  ~CustomFence() override { table_.drop_fence(table_.context, fence_); }

  bool is_done() override {
    int done = 0;
    check(table_.query_fence(table_.context, fence_, &done), "query_fence");
    return done != 0;
  }
  void wait() override { check(table_.wait_fence(table_.context, fence_), "wait_fence"); }

 private:
  const ebbline_pool_backend& table_;
  void* fence_ = nullptr;
};

class Custom final : public Backend {
 public:
  explicit Custom(const ebbline_pool_backend& table) : table_(table) {
    require(table.acquire != nullptr && table.release != nullptr,
            "a back end needs acquire and release");
    require((table.map != nullptr) == (table.unmap != nullptr),
            "a back end needs both of map and unmap, or neither");
    const bool has_fences = table.record_fence != nullptr;
    require((table.query_fence != nullptr) == has_fences &&
                (table.wait_fence != nullptr) == has_fences &&
                (table.drop_fence != nullptr) == has_fences,
            "a back end needs all four functions for fences, or none");
    if (table.memory != nullptr) traits_.memory = table.memory;
    if (table.alignment != 0) traits_.alignment = table.alignment;
    if (table.page_size != 0) traits_.page_size = table.page_size;
    require(std::has_single_bit(traits_.alignment) && std::has_single_bit(traits_.page_size) &&
                64 <= traits_.alignment && traits_.alignment <= traits_.page_size &&
                traits_.page_size <= 1024 * kMiB,
            "a back end needs powers of two with 64 <= alignment <= page_size <= 1 GiB");
    if (table.map != nullptr) traits_.range_size = traits_.page_size << 15;
  }

  std::optional<ebbline_pool_segment> acquire(std::uint64_t size) override {
    ebbline_pool_segment segment{};
    if (!is_granted(table_.acquire(table_.context, size, &segment), "acquire")) return std::nullopt;
    if (segment.memory == 0 &&
        reinterpret_cast<std::uintptr_t>(segment.address) % traits_.alignment != 0) {
      release(segment, size);
      fail(EBBLINE_POOL_BACKEND_FAILED, "the back end's segment at %p lacks its own alignment",
           segment.address);
    }
    return segment;
  }

  void release(ebbline_pool_segment segment, std::uint64_t size) noexcept override {
    table_.release(table_.context, segment, size);
  }

  bool map(ebbline_pool_segment segment, std::uint64_t offset, std::uint64_t size) override {
    return is_granted(table_.map(table_.context, segment, offset, size), "map");
  }

  void unmap(ebbline_pool_segment segment, std::uint64_t offset, std::uint64_t size) override {
    check(table_.unmap(table_.context, segment, offset, size), "unmap");
  }

  Capacity capacity() override {
    if (table_.capacity == nullptr) return {};
    std::uint64_t total = 0;
    std::uint64_t available = 0;
    check(table_.capacity(table_.context, &total, &available), "capacity");
    return {.total = total, .available = available};
  }

  bool is_asynchronous(void* /*stream*/) override { return table_.record_fence != nullptr; }

  std::shared_ptr<Fence> record_fence(void* stream) override {
    return std::make_shared<CustomFence>(table_, stream);
  }

 private:
  const ebbline_pool_backend table_;
};

}  // namespace
}  // namespace ebbline::pool

ebbline_pool_status ebbline_pool_create_custom(const ebbline_pool_backend* backend,
                                               const ebbline_pool_options* options,
                                               ebbline_pool** pool) {
  using namespace ebbline::pool;
  return guarded([&] {
    const ebbline_pool_backend table = read_sized(backend);
    require(table.capacity != nullptr || read_sized(options).headroom == 0,
            "headroom needs a back end that tells its capacity");
    create_pool(std::make_unique<Custom>(table), options, pool);
  });
}
