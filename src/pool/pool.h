// The pool behind the C ABI. One lock guards all of it, and is dropped around every wait for a
// stream and every call of the owner's code. pool.cc has the quick paths, ladder.cc what happens
// when memory is short or idle, and holders.cc the out-of-memory error.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "ebbline/pool.h"
#include "pool/addresses.h"
#include "pool/arena.h"
#include "pool/pressure.h"
#include "pool/registration.h"
#include "pool/scopes.h"
#include "pool/streams.h"

namespace ebbline::pool {

class Pool {
 public:
  Pool(std::unique_ptr<Backend> backend, const ebbline_pool_options& options);
  ~Pool();

  void allocate(std::uint64_t size, const ebbline_pool_request& request, ebbline_pool_block& block);
  // A block is named by its handle or its address.
  void free(ebbline_pool_handle handle);
  void free(void* address);
  ebbline_pool_block get(ebbline_pool_handle handle);
  ebbline_pool_block get(void* address);
  std::uint32_t label(const char* name);

  void record_stream(ebbline_pool_handle handle, void* stream);
  void retire_stream(void* stream);

  ebbline_pool_scope open_scope(const char* name, std::uint32_t flags);
  void close_scope(ebbline_pool_scope scope);
  void keep(ebbline_pool_handle handle, ebbline_pool_scope scope);
  void step();

  std::uint64_t reclaim(bool with_garbage);
  void retry(int (*call)(void*), void* context);

  ebbline_pool_stats stats();
  void reset_peaks();

 private:
  // All that follows runs under the lock.

  // A request, rounded up to the back end's alignment.
  struct Need {
    std::uint64_t size;
    std::uint64_t alignment;
    void* stream;
  };

  // A request whose thread is in the collector.
  struct Waiter {
    Need need;
    BlockId set_aside = 0;
  };

  struct Owner {
    std::uint32_t scope = 0;
    std::uint16_t label = 0;
    bool by_address = false;
  };

  Blocks& blocks() { return arena_.blocks(); }
  // The size of a free block that is sure to hold it.
  std::uint64_t span(const Need& need) const { return need.size + need.alignment - granule_; }
  void allocate_any(std::uint64_t size, const ebbline_pool_request& request,
                    ebbline_pool_block& block);
  void check(std::uint64_t size, const ebbline_pool_request& request) const;
  void begin_block(BlockId id, Lane& lane, Owner owner, ebbline_pool_block& block) noexcept;
  BlockId live_block(ebbline_pool_handle handle);
  BlockId live_block(void* address);
  void describe(BlockId id, ebbline_pool_block& block);
  void join_scope(BlockId id, std::uint32_t scope) noexcept;
  void leave_scope(BlockId id) noexcept;
  // Returns whether memory should now go back to the driver.
  bool end_block(BlockId id) noexcept;

  // These return a free block that fits, or 0.
  BlockId climb(const Need& need);
  BlockId find(const Need& need, unsigned reach);
  BlockId grow(const Need& need, std::uint64_t ceiling);
  BlockId find_after_tidying(const Need& need);
  void finish_frees();
  void wait_for(const std::vector<std::shared_ptr<Fence>>& fences);
  std::uint64_t release(std::uint64_t wanted, std::uint64_t before_step = kUnlimited);
  void release_at_once() noexcept;
  bool collect(int depth);
  bool collect_for(const Need& need, int depth);
  void end_step();
  void note_reserved();

  [[noreturn]] void refuse(const Need& need, const std::string& reason);
  std::string obstacle(const Need& need) const;
  std::string holders();

  Lock lock_;
  const std::unique_ptr<Backend> backend_;
  const std::uint64_t granule_;
  const ebbline_pool_options options_;
  Pressure pressure_;
  Registration registration_;
  Generations generations_;
  ebbline_pool_stats stats_{.struct_size = sizeof stats_};
  std::list<Waiter> waiters_;       // oldest first
  bool passed_soft_limit_ = false;  // in this step
  std::vector<std::string> labels_{""};
  Scopes scopes_;
  Arena arena_;
  Addresses addresses_;
  Streams streams_;
  // Shared by each wait, so that retire_stream() can outlast those that may use its stream.
  std::shared_mutex waits_;
};

}  // namespace ebbline::pool
