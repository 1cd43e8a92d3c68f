// What the analysis concludes from a recording.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/recording.h"

namespace ebbline::model {

enum class Verdict : std::uint8_t { kHealthy, kInconclusive, kProblem };
enum class Cause : std::uint8_t {
  kLeak,
  kGarbage,
  kCache,
  kPool,
  kFragmentation,
  kCopyOnWrite,
  kHandles,
  kOutsidePool,
  kSpill,
  kSlowdown,
  kUnattributed,
};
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
  std::string memory = kHost;
  std::vector<int> pids;
  std::string claim;     // what was seen, where that is not simply that the memory grows
  bool has_rate = true;  // in bytes
  double bytes_per_step = 0;
  double lowest_rate = 0;
  double highest_rate = 0;
  double bytes_per_second = 0;
  std::optional<double> count_per_step;
  double bytes = 0;  // how much it grew in all, or wastes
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

// One part of what fills a memory.
struct Share {
  enum class Kind : std::uint8_t {
    kLive,
    kPoolUsed,
    kPoolIdle,
    kOutside,
    kDriver,
    kOthers,
    kUnknown
  };

  Kind kind = Kind::kLive;
  std::string owner;  // a pool or a library
  std::optional<Frame> site;
  double bytes = 0;
};

// What filled one memory at one instant.
struct Occupancy {
  std::string memory;
  int pid = 0;
  double bytes = 0;  // that the process held
  double capacity = 0;
  std::optional<std::int64_t> step;  // 0 before the first
  std::vector<Share> owners;         // largest first
  std::vector<Share> lines;          // the same, and estimated from samples
};

// A request that was refused for want of memory.
struct Refusal {
  Occupancy occupancy;
  double bytes = 0;
  std::int64_t count = 0;  // of its like
  std::string asker;       // a pool or a library
  std::optional<Frame> site;
};

// An account at the last step, summed over processes.
struct Usage {
  std::string memory;
  std::string device;
  std::string name;
  bool is_pool = false;
  bool in_host_ram = false;
  double capacity = 0;
  double used = 0;
  double reserved = 0;
  double most_used = 0;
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
  std::vector<Usage> usage;
  std::vector<Occupancy> peaks;
  std::vector<Refusal> refusals;  // the latest first
  std::vector<std::string> blind_spots;
  std::vector<std::string> doubts;  // why it is not healthy, and what would settle that
  Run run;
};

}  // namespace ebbline::model
