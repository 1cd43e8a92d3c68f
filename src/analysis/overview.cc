#include "analysis/overview.h"

#include <algorithm>

namespace ebbline::analysis {

using model::Snapshot;

// A process without steps gives its levels at its peak.
void Overview::add_usage(const Moments& moments) {
  const auto peaks = moments.of_kind(Snapshot::Kind::kPeak);
  for (const auto& [number, account] : moments.process().accounts) {
    const auto peak = std::ranges::find(peaks, account.memory, &Snapshot::memory);
    if (!account.holds_bytes() || peak == peaks.end()) continue;
    const auto level = [&](unsigned tally) {
      return moments.history() != nullptr ? moments.history()->bytes(tally).back()
                                          : level_in(**peak, model::bytes_gauge(tally));
    };
    const double reserved = level(account.held_class(number));
    if (reserved == 0 && account.most_used == 0) continue;
    const model::Usage blank{.memory = account.memory,
                             .device = account.device,
                             .name = account.name,
                             .is_pool = account.role == model::Role::kPool,
                             .in_host_ram = account.in_host_ram,
                             .capacity = static_cast<double>(account.capacity)};
    model::Usage& usage = usage_.try_emplace({account.memory, account.name}, blank).first->second;
    usage.used += level(model::used_class(number));
    usage.reserved += reserved;
    usage.most_used += static_cast<double>(account.most_used);
  }
}

void Overview::add(const Moments& moments) {
  add_usage(moments);
  for (const Snapshot* peak : moments.of_kind(Snapshot::Kind::kPeak)) {
    const auto highest = peaks_.find(peak->memory);
    if (highest == peaks_.end() || static_cast<double>(peak->amount) > highest->second.bytes) {
      peaks_[peak->memory] = moments.occupancy(*peak);
    }
  }
  for (const Snapshot* failure : moments.of_kind(Snapshot::Kind::kFailure)) {
    refusals_.emplace(failure->time, moments.refusal(*failure));
  }
}

void Overview::fill_in(model::Diagnosis& diagnosis) {
  for (auto& [key, usage] : usage_) diagnosis.usage.push_back(std::move(usage));
  for (auto& [memory, peak] : peaks_) diagnosis.peaks.push_back(std::move(peak));
  for (auto& [time, refusal] : refusals_) diagnosis.refusals.push_back(std::move(refusal));
}

}  // namespace ebbline::analysis
