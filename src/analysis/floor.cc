#include "analysis/floor.h"

#include <algorithm>
#include <cmath>

namespace ebbline::analysis {
namespace {

// An earlier tooth explains a final rise of up to this many times its height.
constexpr double kToothSlack = 4;
constexpr double kToothLengthSlack = 1.1;

}  // namespace

double median(Series values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

Floor::Floor(Steps steps, const Series& values)
    : steps_(steps), values_(values), levels_(values), last_(values.size() - 1) {
  for (std::size_t i = last(); i > 0; --i) levels_[i - 1] = std::min(levels_[i - 1], levels_[i]);

  // A tooth is a run of values above the floor. The longest that could explain the final rise
  // says how much of the end is still undecided.
  const double end = step(last());
  double undecided = 0;
  for (std::size_t i = 0; i < last(); ++i) {
    if (values_[i] == levels_[i]) continue;
    const std::size_t before = i > 0 ? i - 1 : 0;
    double peak = values_[i];
    for (; values_[i] > levels_[i]; ++i) peak = std::max(peak, values_[i]);
    const double height = peak - std::max(levels_[i], values_[before]);
    const double length = step(i) - step(before);
    if (kToothSlack * height >= level(last()) - level_at(end - length) && height > 0) {
      undecided = std::max(undecided, length);
    }
  }
  last_ = index_at(end - (kToothLengthSlack * undecided));
}

std::size_t Floor::index_at(double step) const {
  const auto judged = steps_.first(last_ + 1);
  const auto after =
      static_cast<std::size_t>(std::ranges::upper_bound(judged, step) - judged.begin());
  return after > 0 ? after - 1 : 0;
}

double Floor::level_at(double step) const {
  const std::size_t index = index_at(step);
  if (index == last() || step <= steps_[index]) return level(index);
  return std::lerp(level(index), level(index + 1),
                   (step - steps_[index]) / length({index, index + 1}));
}

double Floor::rate(Span span) const {
  span.last = std::min(span.last, last());
  return span.first < span.last ? rise(span) / length(span) : 0;
}

bool Floor::ends_flat(double rate) const {
  const double length = steps_.back() - step(last());
  return length > (steps_.back() - steps_.front()) / 10 &&
         values_.back() - level(last()) < 0.4 * rate * length;
}

Series Floor::window_rates(Span span, std::size_t count) const {
  const double width = length(span) / static_cast<double>(count);
  Series rates(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double start = step(span.first) + (static_cast<double>(i) * width);
    rates[i] = (level_at(start + width) - level_at(start)) / width;
  }
  return rates;
}

// A saw falls all the way to its floor, and noise seldom does. So beside the usual change
// between points, this takes how far above the floor the falls end, weighted by their size.
double Floor::noise(Span span) const {
  Series changes;
  double fallen = 0;
  double excess = 0;
  for (std::size_t i = span.first + 1; i <= span.last; ++i) {
    const double fall = values_[i - 1] - values_[i];
    changes.push_back(std::abs(fall));
    if (fall <= 0) continue;
    fallen += fall;
    excess += fall * (values_[i] - levels_[i]);
  }
  return std::max(median(std::move(changes)), fallen > 0 ? excess / fallen : 0);
}

}  // namespace ebbline::analysis
