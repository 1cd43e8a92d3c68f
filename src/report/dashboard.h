// The screen of `ebbline top`.
#pragma once

#include <string>
#include <vector>

#include "model/charts.h"
#include "report/plot.h"

namespace ebbline::report {

struct Dashboard {
  bool is_live = false;  // it fills the screen, and takes keys
  std::string name;
  model::Diagnosis diagnosis;
  model::Charts charts;
  double silent_seconds = 0;  // for which the recording has not grown
  std::string trouble;        // why it could not be read again
  std::size_t process = 0;
  std::size_t first_finding = 0;
};

// A live one has exactly `extent.rows` lines, none wider than `extent.columns`.
std::vector<std::string> draw(const Dashboard& dashboard, Extent extent, bool colour);

}  // namespace ebbline::report
