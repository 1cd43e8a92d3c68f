// The floor of a series: at each point, the lowest value still to come. What lies under it is
// never given back, so only a rising floor is growth.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ebbline::analysis {

using Series = std::vector<double>;
using Steps = std::span<const double>;  // where each value was measured; strictly rising

// Points `first` to `last` of a series, both included.
struct Span {
  std::size_t first = 0;
  std::size_t last = 0;
};

class Floor {
 public:
  // `steps` must outlive this, and neither may be empty.
  Floor(Steps steps, const Series& values);

  // The last point that can be judged. Any rise after it may be a saw tooth that has yet to fall.
  [[nodiscard]] std::size_t last() const { return last_; }
  [[nodiscard]] double step(std::size_t index) const { return steps_[index]; }
  [[nodiscard]] double level(std::size_t index) const { return levels_[index]; }
  [[nodiscard]] double value(std::size_t index) const { return values_[index]; }
  [[nodiscard]] double level_at(double step) const;
  // The last point at or before `step`, or the first point.
  [[nodiscard]] std::size_t index_at(double step) const;

  [[nodiscard]] double length(Span span) const { return step(span.last) - step(span.first); }
  [[nodiscard]] double rise(Span span) const { return level(span.last) - level(span.first); }
  // The rise for each step, over as much of `span` as can be judged.
  [[nodiscard]] double rate(Span span) const;
  // The rates of `count` windows of equal length.
  [[nodiscard]] Series window_rates(Span span, std::size_t count) const;
  // Whether the part after last() is long, and rose by far less than `rate` would have it.
  [[nodiscard]] bool ends_flat(double rate) const;
  // How far the floor could seem to rise within `span` by chance.
  [[nodiscard]] double noise(Span span) const;

 private:
  Steps steps_;
  Series values_;
  Series levels_;  // also past `last_`, where a span from another floor may reach
  std::size_t last_;
};

double median(Series values);

}  // namespace ebbline::analysis
