// A line on standard error, for work that turns out to take over two seconds.
#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace ebbline::cli {

// It starts a thread, so none may exist across a fork.
class Progress {
 public:
  // `total` is the number of calls of advance() to come, where that is known.
  explicit Progress(std::string work, std::size_t total = 0);

  void advance() { ++done_; }

 private:
  void show(const std::stop_token& stop) const;

  std::string work_;
  std::size_t total_;
  std::atomic<std::size_t> done_ = 0;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace ebbline::cli
