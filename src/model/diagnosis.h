// What the analysis concludes from a recording.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/recording.h"

namespace ebbline::model {

enum class Verdict : std::uint8_t { kHealthy, kInconclusive, kProblem };
enum class Cause : std::uint8_t { kLeak, kCache };
enum class Severity : std::uint8_t { kNote, kProblem };

// When the tightest limit is reached, counted from the last step.
struct Forecast {
  Limit limit;
  double seconds = 0;
  double step = 0;
};

struct Finding {
  Cause cause = Cause::kLeak;
  Severity severity = Severity::kNote;
  std::string memory = "host";
  std::vector<int> pids;
  double bytes_per_step = 0;
  double lowest_rate = 0;
  double highest_rate = 0;
  double bytes_per_second = 0;
  std::optional<double> count_per_step;
  double bytes = 0;  // how much it grew in all
  std::int64_t since_step = 0;
  std::int64_t until_step = 0;
  std::optional<Frame> site;
  std::vector<Frame> callers;  // the user's frames that lead to the site, innermost first
  std::string library;
  std::vector<Frame> stack;
  std::vector<std::string> evidence;
  std::string remedy;
  std::optional<Forecast> forecast;
  std::vector<double> trend;  // the floor at evenly spaced steps
};

struct Steps {
  std::int64_t count = 0;
  StepSource source = StepSource::kSeconds;
  std::string counter;
};

struct Diagnosis {
  Verdict verdict = Verdict::kInconclusive;
  Steps steps;
  std::vector<Finding> findings;  // worst first
  std::vector<std::string> blind_spots;
  std::vector<std::string> doubts;  // why it is not healthy, and what would settle that
  Run run;
};

}  // namespace ebbline::model
