// Line plots in Braille dots, for a terminal.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/page.h"

namespace ebbline::report {

struct Extent {
  std::size_t columns = 0;
  std::size_t rows = 0;
};

struct Line {
  std::vector<double> values;  // NaN where nothing was measured
  const char* colour;
};

// `extent.rows` lines of text, with the range of the values at their left. `steps` rise, and each
// line has a value for each. A later line covers an earlier one.
std::vector<std::string> plot(std::span<const double> steps, const std::vector<Line>& lines,
                              std::string (*format)(double), Extent extent, const Page& page);

inline constexpr std::size_t kAxisColumns = 12;

}  // namespace ebbline::report
