// Turns measurements into a timeline of bounded size: recent steps apart, older ones merged.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/recording.h"

namespace ebbline::collector {

class TimelineBuilder {
 public:
  // Must see every change, also of the measurements that it does not observe.
  void absorb(std::span<const model::Change> changes);

  // Takes the state absorbed so far as a candidate for the floor of `step`. A step becomes a
  // point once a later one is observed, so whatever follows the last step is left out.
  void observe(std::int64_t step, model::Microseconds time, std::int64_t live);

  // For a step that has just one measurement.
  void close_step();

  [[nodiscard]] std::span<const model::Point> points() const { return points_; }
  [[nodiscard]] bool is_saved(std::size_t index) const { return saved_[index]; }
  void mark_saved() { saved_.assign(saved_.size(), true); }

 private:
  void compact();

  std::vector<model::Point> points_;
  std::vector<bool> saved_;
  std::optional<model::Point> open_;
  std::unordered_map<model::Gauge, std::int64_t> since_floor_;
  std::size_t compact_at_ = 0;
  std::int64_t density_ = 256;
};

}  // namespace ebbline::collector
