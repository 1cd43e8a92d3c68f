// A stand-in for a device: addresses, pages and streams, with no memory behind them. It fails the
// test when the pool breaks a rule, and can itself fail at any one call.
#pragma once

#include <ebbline/pool_backend.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <ebbline/pool.hpp>
#include <map>
#include <mutex>
#include <set>
#include <vector>

namespace ebbline::test {

inline constexpr std::uint64_t kPage = 4096;

inline void* stream(std::uintptr_t number) { return reinterpret_cast<void*>(number); }
inline std::uint64_t start(const Pool::Block& block) {
  return reinterpret_cast<std::uint64_t>(block.address);
}

class ModelDevice {
 public:
  struct Setting {
    bool is_paged = true;
    std::uint64_t capacity = 1 << 30;
    std::uint64_t most_allowed = capacity;  // taking more fails the test
    std::uint64_t failing_call = 0;         // counted from 1
    ebbline_pool_status failure = EBBLINE_POOL_BACKEND_FAILED;
  };

  explicit ModelDevice(Setting setting) : setting_(setting) {}
  ModelDevice() : ModelDevice(Setting{}) {}
  // All must have been returned by then.
  ~ModelDevice();

  Pool make_pool(Pool::Options options = {});

  // Queues work that uses the block, which must be backed by memory.
  void launch(void* stream, const Pool::Block& block);
  // Fails the test if another stream's work may still use the block.
  void expect_safe_for(void* stream, const Pool::Block& block);
  void finish(void* stream);
  void finish_all();
  // Any later fence on it fails the test.
  void destroy(void* stream);

  // Takes memory as a library outside the pool would, and returns whether there was enough.
  bool take_outside(std::uint64_t size);

  std::uint64_t taken();
  // These three are for tests with one thread.
  std::uint64_t calls() const { return calls_; }
  std::uint64_t waits() const { return waits_; }
  bool has_failed() const { return setting_.failing_call != 0 && calls_ >= setting_.failing_call; }

 private:
  struct Work {
    std::uint64_t first;
    std::uint64_t end;
    void* stream;
    std::uint64_t time;
  };
  struct Fence {
    void* stream;
    std::uint64_t time;
  };

  template <auto Method, typename... Arguments>
  static ebbline_pool_status call(void* context, Arguments... arguments);
  ebbline_pool_status acquire(std::uint64_t size, ebbline_pool_segment* segment);
  void release(ebbline_pool_segment segment, std::uint64_t size);
  ebbline_pool_status map(ebbline_pool_segment segment, std::uint64_t offset, std::uint64_t size);
  ebbline_pool_status unmap(ebbline_pool_segment segment, std::uint64_t offset, std::uint64_t size);
  ebbline_pool_status capacity(std::uint64_t* total, std::uint64_t* available);
  ebbline_pool_status record_fence(void* stream, void** fence);
  ebbline_pool_status query_fence(void* fence, int* done);
  ebbline_pool_status wait_fence(void* fence);
  void finish_until(void* stream, std::uint64_t time);

  std::recursive_mutex mutex_;
  Setting setting_;
  std::map<std::uint64_t, std::uint64_t> segments_;
  std::set<std::uint64_t> pages_;
  std::vector<Work> unfinished_;
  std::set<void*> destroyed_;
  std::uint64_t next_address_ = 1 << 20;
  std::uint64_t outside_ = 0;
  std::uint64_t time_ = 0;
  std::uint64_t calls_ = 0;
  std::uint64_t waits_ = 0;
  std::uint64_t fences_ = 0;
};

}  // namespace ebbline::test
