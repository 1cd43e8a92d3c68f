// A mutex that costs one atomic instruction when nobody waits. With std::mutex, locking takes
// longer than the rest of an allocate/free pair.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

namespace ebbline::pool {

// Only `is_held_` excludes: its release in unlock() pairs with the acquire of the next lock.
// `is_awaited_` is a hint. No barrier orders it, so a wake-up can be missed, and sleeps are
// bounded.
class Lock {
 public:
  void lock() noexcept {
    if (is_held_.exchange(1, std::memory_order_acquire) != 0) [[unlikely]]
      wait();
  }

  void unlock() noexcept {
    is_held_.store(0, std::memory_order_release);
    if (is_awaited_.load(std::memory_order_relaxed)) [[unlikely]]
      wake();
  }

 private:
  static constexpr timespec kLongestSleep{.tv_sec = 0, .tv_nsec = 1'000'000};

  [[gnu::noinline]] void wait() noexcept {
    do {
      is_awaited_.store(true);
      syscall(SYS_futex, &is_held_, FUTEX_WAIT_PRIVATE, 1, &kLongestSleep);
    } while (is_held_.exchange(1, std::memory_order_acquire) != 0);
    // Others may still sleep.
    is_awaited_.store(true, std::memory_order_relaxed);
  }

  [[gnu::noinline]] void wake() noexcept {
    is_awaited_.store(false, std::memory_order_relaxed);
    syscall(SYS_futex, &is_held_, FUTEX_WAKE_PRIVATE, 1);
  }

  std::atomic<int> is_held_ = 0;
  std::atomic<bool> is_awaited_ = false;
};

}  // namespace ebbline::pool
