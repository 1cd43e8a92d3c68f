// `leak` and `cache` on a device: in what the job takes from the driver, and in what it uses of
// each pool.
#include "analysis/device.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/cause.h"
#include "analysis/probes.h"
#include "model/units.h"

namespace ebbline::analysis {
namespace {

using model::format_bytes;

std::string describe_account(const History& history, unsigned number,
                             const model::Account& account) {
  const std::string used =
      format_bytes(history.last_level(model::bytes_gauge(model::used_class(number))));
  if (account.role != model::Role::kPool)
    return fmt::format("{} of {} is held outside any pool", used, account.name);
  return fmt::format("{}: {} used of {} reserved", account.name, used,
                     format_bytes(history.bytes(model::reserved_class(number)).back()));
}

// JAX and TensorFlow take most of a device in one piece, and share it out unseen.
void note_hidden_pool(const History& history, unsigned number, const model::Account& account,
                      Results& results) {
  const double held = history.bytes(model::used_class(number)).back();
  const double blocks = history.gauge(model::blocks_gauge(model::used_class(number))).back();
  if (account.role != model::Role::kDirect || account.capacity <= 0 || blocks > 32 ||
      held < static_cast<double>(account.capacity) / 2)
    return;
  results.blind_spots.push_back(
      fmt::format("{} holds {} of {} in {}; if that is a pool, growth inside it is not seen",
                  name_of(history.process()), format_bytes(held), account.memory,
                  model::format_count(std::llround(blocks), "block")));
}

}  // namespace

DeviceLevels device_levels(const History& history, const std::string& memory) {
  DeviceLevels levels;
  for (const auto& [number, account] : history.process().accounts) {
    if (account.memory != memory) continue;
    if (account.role == model::Role::kRemainder) {
      levels.remainder = history.bytes(model::reserved_class(number)).back();
      levels.drivers_own = history.bytes(model::used_class(number)).back();
    }
    if (!account.holds_bytes()) continue;
    levels.capacity = std::max(levels.capacity, static_cast<double>(account.capacity));
    levels.held += history.bytes(account.held_class(number)).back();
    levels.most_used += static_cast<double>(account.most_used);
  }
  return levels;
}

void find_device_growth(const History& history, Results& results) {
  for (const auto& [number, account] : history.process().accounts) {
    if (!account.holds_bytes()) continue;
    note_hidden_pool(history, number, account, results);
    const Series used = history.bytes(model::used_class(number));
    const Floor floor = history.floor_of(used);
    const FindGrowth find = find_lasting_growth(floor) ? find_lasting_growth : find_bounded_growth;
    const auto growth = find(floor);
    if (!growth) continue;
    const auto cause = find == find_lasting_growth ? model::Cause::kLeak : model::Cause::kCache;
    for (Culprit& culprit : attribute(history, {model::used_class(number)}, used, *growth, find)) {
      if (!survives_collection(results, account.memory, culprit)) continue;
      Observation observation = observe(history, culprit, cause, number);
      if (cause == model::Cause::kCache && observation.finding.bytes < model::kMiB) continue;
      observation.finding.evidence.push_back(describe_account(history, number, account));
      if (cause == model::Cause::kLeak)
        add_collection_evidence(history, culprit.growth.whole, observation);
      results.observations.push_back(std::move(observation));
    }
  }
}

}  // namespace ebbline::analysis
