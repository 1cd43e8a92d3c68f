#include "report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace ebbline::report {
namespace {

constexpr std::size_t kDotsAcross = 2;
constexpr std::size_t kDotsDown = 4;
// A flat line must look flat, so a plot spans at least this share of its level.
constexpr double kLeastRange = 0.05;

class Canvas {
 public:
  explicit Canvas(Extent extent) : extent_(extent), cells_(extent.columns * extent.rows) {}

  // Each coordinate is from 0 to 1, with y upwards.
  void join(double from_x, double from_y, double to_x, double to_y, const char* colour) {
    const auto width = static_cast<double>((extent_.columns * kDotsAcross) - 1);
    const auto height = static_cast<double>((extent_.rows * kDotsDown) - 1);
    const long count = 1 + std::lround(std::max(std::abs(to_x - from_x) * width,
                                                std::abs(to_y - from_y) * height));
    for (long dot = 0; dot <= count; ++dot) {
      const double share = static_cast<double>(dot) / static_cast<double>(count);
      mark(static_cast<std::size_t>(std::lround(std::lerp(from_x, to_x, share) * width)),
           static_cast<std::size_t>(std::lround((1 - std::lerp(from_y, to_y, share)) * height)),
           colour);
    }
  }

  [[nodiscard]] std::string row(std::size_t number, const Page& page) const {
    std::string text;
    for (const Cell& cell : std::span(cells_).subspan(number * extent_.columns, extent_.columns)) {
      // U+2800 and the dots, in UTF-8.
      const std::string letter{'\xe2', static_cast<char>(0xa0 | (cell.dots >> 6)),
                               static_cast<char>(0x80 | (cell.dots & 0x3f))};
      text += cell.dots == 0 ? " " : page.paint(cell.colour, letter);
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  }

 private:
  struct Cell {
    unsigned dots = 0;
    const char* colour = nullptr;
  };

  void mark(std::size_t x, std::size_t y, const char* colour) {
    constexpr std::array<std::array<unsigned, kDotsAcross>, kDotsDown> kBits = {
        {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}};
    Cell& cell = cells_.at((y / kDotsDown * extent_.columns) + (x / kDotsAcross));
    cell.dots |= kBits.at(y % kDotsDown).at(x % kDotsAcross);
    cell.colour = colour;
  }

  Extent extent_;
  std::vector<Cell> cells_;
};

std::pair<double, double> range_of(const std::vector<Line>& lines) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Line& line : lines) {
    for (const double value : line.values) {
      if (!std::isfinite(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  if (low > high) return {0, 1};
  const double lack = std::max((kLeastRange * std::abs(high)) - (high - low), 0.0);
  return {low - (lack / 2), high + (lack / 2) + (high == 0 && low == 0 ? 1 : 0)};
}

}  // namespace

std::vector<std::string> plot(std::span<const double> steps, const std::vector<Line>& lines,
                              std::string (*format)(double), Extent extent, const Page& page) {
  Canvas canvas(
      {.columns = std::max(extent.columns, kAxisColumns + 1) - kAxisColumns, .rows = extent.rows});
  const auto [low, high] = range_of(lines);
  const auto x = [&](std::size_t point) {
    return steps.back() > steps.front()
               ? (steps[point] - steps.front()) / (steps.back() - steps.front())
               : 0;
  };
  for (const Line& line : lines) {
    const auto y = [&, low = low, high = high](std::size_t point) {
      return (line.values[point] - low) / (high - low);
    };
    for (std::size_t point = 0; point < steps.size(); ++point) {
      if (!std::isfinite(y(point))) continue;
      const std::size_t from = point > 0 && std::isfinite(y(point - 1)) ? point - 1 : point;
      canvas.join(x(from), y(from), x(point), y(point), line.colour);
    }
  }
  std::vector<std::string> rows;
  for (std::size_t row = 0; row < extent.rows; ++row) {
    const std::string label = row == 0 ? format(high) : row + 1 == extent.rows ? format(low) : "";
    rows.push_back(page.paint(kDim, fmt::format("{:>{}} {}", label, kAxisColumns - 2,
                                                label.empty() ? "│" : "┤")) +
                   canvas.row(row, page));
  }
  return rows;
}

}  // namespace ebbline::report
