// One stream of the job's output as the collector reads it: a growing file, or the relay's copy.
#pragma once

#include "collector/descriptor.h"
#include "collector/steps/counters.h"

namespace ebbline::collector {

class OutputTap {
 public:
  OutputTap(Descriptor source, bool is_file) : source_(std::move(source)), is_file_(is_file) {}

  [[nodiscard]] int descriptor() const { return source_.get(); }
  // A file is always ready, so waiting on it would spin.
  [[nodiscard]] bool can_wait() const { return !is_file_ && !ended_; }

  // Reads a bounded amount, and skips ahead when a file has grown by more.
  void read(const LineSplitter::LineFound& line_found);
  void finish(const LineSplitter::LineFound& line_found) { lines_.feed("\n", line_found); }

 private:
  Descriptor source_;
  bool is_file_;
  bool ended_ = false;
  LineSplitter lines_;
};

}  // namespace ebbline::collector
