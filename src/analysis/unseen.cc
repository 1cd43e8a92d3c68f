// Growth that only the kernel counts. It has no finding, but it forbids the verdict `healthy`.
#include <fmt/format.h>

#include "analysis/cause.h"
#include "model/units.h"

namespace ebbline::analysis {
namespace {

// Resident memory wanders by tens of megabytes as malloc trims and regrows its heap.
constexpr double kSmallestRise = 48 * model::kMiB;

}  // namespace

void find_unseen_growth(const History& history, Results& results) {
  const Series resident = history.gauge(model::kResidentGauge);
  Series unexplained = resident;
  add_to(unexplained, history.live(), -1);
  const Floor floor = history.floor_of(unexplained);
  const auto growth = find_lasting_growth(floor);
  // A buffer that is counted in full becomes resident only as it is written.
  if (!growth || floor.rise(growth->whole) < kSmallestRise || unexplained.back() < kSmallestRise ||
      !find_lasting_growth(history.floor_of(resident)) ||
      !is_problem_rate(growth->rate, growth->rate * history.steps_per_second(growth->measured))) {
    return;
  }
  const std::string text =
      fmt::format("the resident memory of {} grows by {} a step more than its allocations explain",
                  name_of(history.process()), model::format_bytes(growth->rate));
  results.blind_spots.push_back(text);
  results.doubts.push_back(text +
                           "; that may be fragmentation, or an allocator that ebbline cannot see");
}

}  // namespace ebbline::analysis
