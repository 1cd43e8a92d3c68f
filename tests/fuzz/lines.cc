// Whatever a job prints, its steps only rise, and do not depend on how its writes were cut.
#include <map>

#include "collector/steps/counters.h"
#include "support.h"

namespace {

using namespace ebbline;

std::map<std::string, std::int64_t> count_steps(std::string_view output, std::size_t piece) {
  static const collector::CounterFinder kFinder("#(\\S*)");
  collector::LineSplitter splitter;
  std::map<std::string, collector::StepCount> counts;
  std::map<std::string, std::int64_t> steps;
  for (std::size_t at = 0; at < output.size(); at += piece) {
    splitter.feed(output.substr(at, piece), [&](std::string_view line) {
      for (const collector::Sighting& sighting : kFinder.find(line)) {
        const std::int64_t now = counts[sighting.counter].see(sighting);
        if (now < steps[sighting.counter]) fuzz::fail("the steps fell");
        steps[sighting.counter] = now;
      }
    });
  }
  return steps;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view output = fuzz::Input(data, size).bytes(size);
  if (count_steps(output, 3) != count_steps(output, 65536))
    fuzz::fail("the cuts made a difference");
  return 0;
}
