// The pool for C++20. These classes are inline over the C ABI in pool.h, whose rules they share,
// so a program keeps working with later releases of the library. Failures are thrown.
#ifndef EBBLINE_POOL_HPP
#define EBBLINE_POOL_HPP

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <memory_resource>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "pool.h"

namespace ebbline {

class PoolError : public std::runtime_error {
 public:
  PoolError(ebbline_pool_status status, const char* message)
      : std::runtime_error(message), status_(status) {}
  ebbline_pool_status status() const noexcept { return status_; }

 private:
  ebbline_pool_status status_;
};

// Its what() says who holds the memory.
class PoolExhausted : public std::bad_alloc {
 public:
  explicit PoolExhausted(const char* message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // a string whose copy cannot throw
};

class Pool {
 public:
  using Block = ebbline_pool_block;
  using Stats = ebbline_pool_stats;
  class Scope;
  class Resource;

  enum class Depth : std::uint8_t { kYoung = EBBLINE_POOL_YOUNG, kFull = EBBLINE_POOL_FULL };
  enum class Keep : std::uint8_t {
    kAll = EBBLINE_POOL_KEEP_ALL,
    kSteps = EBBLINE_POOL_KEEP_STEPS,
    kNone = EBBLINE_POOL_KEEP_NONE
  };

  struct Options {
    std::string name{};
    std::uint64_t soft_limit = 0;
    std::uint64_t hard_limit = 0;
    std::uint64_t headroom = 0;
    Keep retention = Keep::kAll;
    std::uint32_t idle_steps = 0;
    std::function<void(Depth)> collector{};  // if it throws, the request fails
    double collection_budget = 0;
    bool oversubscribe = false;
  };

  struct Request {
    std::uint64_t alignment = 0;
    void* stream = nullptr;
    ebbline_pool_scope scope = EBBLINE_POOL_CURRENT_SCOPE;
    std::uint32_t label = 0;
    bool by_address = false;
  };

  // Takes any ebbline_pool_create_ function and its leading arguments:
  // Pool(options, ebbline_pool_create_opencl, context, device).
  template <typename Create, typename... Arguments>
  Pool(Options options, Create create, Arguments... arguments)
      : collector_(std::make_unique<Collector>(std::move(options.collector))) {
    const ebbline_pool_collector collect = [](void* context, int depth) {
      (*static_cast<Collector*>(context))(static_cast<Depth>(depth));
    };
    const ebbline_pool_options plain{
        .struct_size = sizeof plain,
        .name = options.name.c_str(),
        .soft_limit = options.soft_limit,
        .hard_limit = options.hard_limit,
        .headroom = options.headroom,
        .retention = static_cast<std::uint32_t>(options.retention),
        .idle_steps = options.idle_steps,
        .collector = *collector_ ? collect : nullptr,
        .collector_context = collector_.get(),
        .collection_budget = options.collection_budget,
        .flags = options.oversubscribe ? EBBLINE_POOL_OVERSUBSCRIBE : 0};
    ebbline_pool* pool = nullptr;
    check(create(arguments..., &plain, &pool));
    pool_.reset(pool);
  }

  static Pool host(Options options) { return {std::move(options), ebbline_pool_create_host}; }
  static Pool host() { return host({}); }
  static Pool cuda(int device, Options options) {
    return {std::move(options), ebbline_pool_create_cuda, device, 0U};
  }
  static Pool cuda(int device) { return cuda(device, {}); }

  Block allocate(std::uint64_t size) { return allocate_in(native(), size, {}); }
  Block allocate(std::uint64_t size, const Request& request) {
    return allocate_in(native(), size, request);
  }
  void free(const Block& block) { check(ebbline_pool_free(native(), block.handle)); }
  void free(void* address) { check(ebbline_pool_free_address(native(), address)); }

  // Throws if the block has ended, which a copy of its address cannot tell.
  Block get(const Block& block) const {
    Block live;
    check(ebbline_pool_get(native(), block.handle, &live));
    return live;
  }

  Block keep(const Block& block, ebbline_pool_scope scope = EBBLINE_POOL_NO_SCOPE) {
    check(ebbline_pool_keep(native(), block.handle, scope));
    return block;
  }

  std::uint32_t label(const char* name) {
    std::uint32_t number = 0;
    check(ebbline_pool_label(native(), name, &number));
    return number;
  }

  void record_stream(const Block& block, void* stream) {
    check(ebbline_pool_record_stream(native(), block.handle, stream));
  }
  void retire_stream(void* stream) { check(ebbline_pool_retire_stream(native(), stream)); }
  void step() { check(ebbline_pool_step(native())); }

  // Returns the bytes that went back to the driver.
  std::uint64_t reclaim(std::uint32_t flags = 0) {
    std::uint64_t released = 0;
    check(ebbline_pool_reclaim(native(), flags, &released));
    return released;
  }

  // Repeats `call` with more room while it returns `out_of_memory`, and returns its last result:
  // pool.retry(CUFFT_ALLOC_FAILED, [&] { return cufftPlan1d(&plan, n, CUFFT_C2C, 1); }).
  template <typename Call>
  std::invoke_result_t<Call&> retry(const std::invoke_result_t<Call&>& out_of_memory, Call call) {
    std::optional<std::invoke_result_t<Call&>> result;
    std::exception_ptr thrown;
    auto attempt = [&]() noexcept {
      try {
        return result.emplace(call()) == out_of_memory;
      } catch (...) {
        thrown = std::current_exception();
        return false;
      }
    };
    const ebbline_pool_status status = ebbline_pool_retry(
        native(),
        [](void* context) -> int { return (*static_cast<decltype(attempt)*>(context))(); },
        &attempt);
    if (thrown) std::rethrow_exception(thrown);
    if (status != EBBLINE_POOL_OUT_OF_MEMORY) check(status);
    return std::move(result).value();
  }

  Stats stats() const {
    Stats stats{};
    stats.struct_size = sizeof stats;
    check(ebbline_pool_get_stats(native(), &stats));
    return stats;
  }
  void reset_peaks() { check(ebbline_pool_reset_peaks(native())); }

  ebbline_pool* native() const noexcept { return pool_.get(); }

 private:
  using Collector = std::function<void(Depth)>;
  struct Destroy {
    void operator()(ebbline_pool* pool) const noexcept { ebbline_pool_destroy(pool); }
  };

  static void check(ebbline_pool_status status) {
    if (status != EBBLINE_POOL_OK) [[unlikely]]
      raise(status);
  }

  [[noreturn]] static void raise(ebbline_pool_status status) {
    if (status == EBBLINE_POOL_OUT_OF_MEMORY) throw PoolExhausted(ebbline_pool_error());
    throw PoolError(status, ebbline_pool_error());
  }

  static Block allocate_in(ebbline_pool* pool, std::uint64_t size, const Request& request) {
    const ebbline_pool_request plain{.struct_size = sizeof plain,
                                     .alignment = request.alignment,
                                     .stream = request.stream,
                                     .scope = request.scope,
                                     .label = request.label,
                                     .flags = request.by_address ? EBBLINE_POOL_BY_ADDRESS : 0};
    Block block;
    check(ebbline_pool_allocate(pool, size, &plain, &block));
    return block;
  }

  std::unique_ptr<Collector> collector_;
  std::unique_ptr<ebbline_pool, Destroy> pool_;
};

// What this thread allocates while the scope lives ends with it, unless it is kept.
class Pool::Scope {
 public:
  explicit Scope(Pool& pool, const char* name = nullptr, std::uint32_t flags = 0)
      : pool_(pool.native()) {
    check(ebbline_pool_open_scope(pool_, name, flags, &scope_));
  }
  // A scope whose end is the end of a step.
  static Scope step(Pool& pool) { return Scope(pool, "step", EBBLINE_POOL_SCOPE_STEP); }

  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  // The blocks are freed whatever the status, which can only be a failure to release idle memory.
  ~Scope() { ebbline_pool_close_scope(pool_, scope_); }

  ebbline_pool_scope handle() const noexcept { return scope_; }

 private:
  ebbline_pool* pool_;
  ebbline_pool_scope scope_ = 0;
};

// For std::pmr containers, over memory that the host can address. They own their blocks, so no
// scope ends those.
class Pool::Resource final : public std::pmr::memory_resource {
 public:
  explicit Resource(Pool& pool, const char* label = "std::pmr")
      : pool_(pool.native()), label_(pool.label(label)) {}

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    const Request request{.alignment = alignment, .label = label_, .by_address = true};
    return allocate_in(pool_, std::max<std::size_t>(size, 1), request).address;
  }
  void do_deallocate(void* address, std::size_t /*size*/, std::size_t /*alignment*/) override {
    check(ebbline_pool_free_address(pool_, address));
  }
  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* resource = dynamic_cast<const Resource*>(&other);
    return resource != nullptr && resource->pool_ == pool_;
  }

  ebbline_pool* pool_;
  std::uint32_t label_;
};

}  // namespace ebbline

#endif
