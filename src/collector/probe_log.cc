#include "collector/probe_log.h"

#include <utility>

#include "collector/record_body.h"

namespace ebbline::collector {
namespace {

using Outcome = model::Probe::Outcome;
static_assert(static_cast<int>(wire::ProbeOutcome::kFinalizersWaiting) ==
              static_cast<int>(Outcome::kFinalizersWaiting));

constexpr std::size_t kMostProbes = 16;
constexpr std::size_t kMostHolders = 4096;

}  // namespace

void ProbeLog::start(model::Microseconds time, const Gauges& gauges) {
  running_ = {.probe = {.time = time}, .before = gauges};
}

void ProbeLog::change_site(model::Id site, std::int64_t bytes) {
  if (running_) running_->sites[site] += bytes;
}

void ProbeLog::set_types(std::string types) {
  if (running_) running_->probe.types = std::move(types);
}

void ProbeLog::add_holder(std::optional<model::Id> site, wire::Bytes body) {
  if (found_.size() == kMostHolders) return;
  const auto record = take<wire::HolderRecord>(body);
  found_.push_back({.site = site,
                    .name = take_text(body),
                    .path = take_text(body),
                    .type = take_text(body),
                    .bytes = record.bytes,
                    .items = record.items,
                    .items_gained = record.items_gained,
                    .nodes = record.nodes,
                    .nodes_gained = record.nodes_gained,
                    .array_bytes = record.array_bytes,
                    .is_opaque = record.is_opaque,
                    .earlier_time = holders_.empty() ? 0 : holders_[0].time});
}

void ProbeLog::end(model::Microseconds time, const wire::ProbeRecord& record,
                   const Gauges& gauges) {
  if (!running_) return;
  model::Probe& probe = running_->probe;
  probe.duration = time - probe.time;
  probe.outcome = std::min(static_cast<Outcome>(record.outcome), Outcome::kFinalizersWaiting);
  probe.objects = record.objects;
  probe.heap_bytes = record.heap_bytes;
  for (model::Holder& holder : found_) holder.time = probe.time;
  for (model::Gauge gauge = 0; gauge < model::blocks_gauge(model::kClasses); ++gauge) {
    if (gauges[gauge] != running_->before[gauge])
      probe.changes.push_back({.gauge = gauge, .amount = gauges[gauge] - running_->before[gauge]});
  }
  for (const auto& [site, bytes] : running_->sites) {
    if (bytes < 0)
      probe.changes.push_back({.gauge = model::kFirstSiteGauge + site, .amount = bytes});
  }
  // The first stays, since it alone freed what the set-up left.
  if (probes_.size() == kMostProbes) probes_.erase(probes_.begin() + 1);
  probes_.push_back(std::move(probe));
  if (!found_.empty()) holders_ = std::exchange(found_, {});
  running_.reset();
  is_new_ = true;
}

bool ProbeLog::hand_over(model::Process& process) {
  if (!std::exchange(is_new_, false)) return false;
  process.probes = probes_;
  process.holders = holders_;
  return true;
}

}  // namespace ebbline::collector
