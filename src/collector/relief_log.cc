#include "collector/relief_log.h"

namespace ebbline::collector {

static_assert(wire::kReliefs == model::kReliefs);

void ReliefLog::start(const Gauges& gauges) {
  before_ = gauges;
  sites_.clear();
}

void ReliefLog::change_site(model::Id site, std::int64_t bytes) {
  if (before_) sites_[site] += bytes;
}

void ReliefLog::end(model::Microseconds time, const Gauges& gauges) {
  if (!before_) return;
  for (model::Gauge gauge = 0; gauge < model::blocks_gauge(model::kClasses); ++gauge) {
    if (gauges[gauge] < (*before_)[gauge]) freed_[gauge] += gauges[gauge] - (*before_)[gauge];
  }
  for (const auto& [site, bytes] : sites_) {
    if (bytes < 0) freed_[model::kFirstSiteGauge + site] += bytes;
  }
  if (fruitful_++ == 0) first_time_ = time;
  last_time_ = time;
  before_.reset();
}

void ReliefLog::describe(const wire::GuardCounts& counts, model::GuardLog& log) const {
  for (unsigned relief = 0; relief < wire::kReliefs; ++relief) {
    const wire::GuardCounts::Action& action = counts.actions.at(relief);
    log.actions.at(relief) = {.count = action.count.load(),
                              .time = action.ns.load() / 1000,
                              .bytes = action.bytes.load()};
  }
  log.refusals = counts.refusals.load();
  log.headroom_refusals = counts.headroom_refusals.load();
  log.headroom_grants = counts.headroom_grants.load();
  log.fruitful = fruitful_;
  log.first_time = first_time_;
  log.last_time = last_time_;
  log.freed.clear();
  for (const auto& [gauge, amount] : freed_)
    log.freed.push_back({.gauge = gauge, .amount = amount});
}

}  // namespace ebbline::collector
