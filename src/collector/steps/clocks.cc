#include "collector/steps/clocks.h"

#include <algorithm>

namespace ebbline::collector {
namespace {

// Each counter costs every process a timeline.
constexpr std::size_t kMostCounters = 6;

}  // namespace

model::Id Clocks::add(model::StepSource source, std::string name, std::optional<model::Id> owner) {
  clocks_[next_id_] = {.source = source, .name = std::move(name), .owner = owner};
  return next_id_++;
}

void Clocks::advance(model::Id clock, std::int64_t steps, model::Microseconds time) {
  model::Clock& entry = clocks_.at(clock);
  if (steps <= entry.steps) return;
  if (entry.updates++ == 0) entry.first_time = time;
  entry.steps = steps;
  entry.last_time = std::max(entry.last_time, time);
}

void Clocks::see(const Sighting& sighting, model::Microseconds time) {
  auto counter = counters_.find(sighting.counter);
  if (counter == counters_.end()) {
    if (counters_.size() == kMostCounters) {
      const auto briefest = std::ranges::min_element(counters_, {}, [&](const auto& entry) {
        const model::Clock& clock = clocks_.at(entry.second.clock);
        return std::pair(clock.source, clock.last_time - clock.first_time);
      });
      erase(briefest->second.clock);
      counters_.erase(briefest);
    }
    const auto source =
        sighting.counter.empty() ? model::StepSource::kRegex : model::StepSource::kOutput;
    const Counter fresh{.clock = add(source, sighting.counter, std::nullopt), .count = {}};
    counter = counters_.emplace(sighting.counter, fresh).first;
  }
  advance(counter->second.clock, counter->second.count.see(sighting), time);
}

std::optional<model::Id> Clocks::requested() const {
  const auto counter = counters_.find("");
  return counter != counters_.end() ? std::optional(counter->second.clock) : std::nullopt;
}

std::vector<model::Id> Clocks::output_counters() const {
  std::vector<model::Id> ids;
  ids.reserve(counters_.size());
  for (const auto& [name, counter] : counters_) ids.push_back(counter.clock);
  return ids;
}

}  // namespace ebbline::collector
