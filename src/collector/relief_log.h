// Adds up what the guard's collections have freed in one process.
#pragma once

#include <map>
#include <optional>

#include "collector/snapshots.h"
#include "wire/board.h"

namespace ebbline::collector {

class ReliefLog {
 public:
  // A start with no end freed nothing worth telling.
  void start(const Gauges& gauges);
  void change_site(model::Id site, std::int64_t bytes);
  void end(model::Microseconds time, const Gauges& gauges);

  void describe(const wire::GuardCounts& counts, model::GuardLog& log) const;

 private:
  std::optional<Gauges> before_;
  std::map<model::Id, std::int64_t> sites_;
  std::map<model::Gauge, std::int64_t> freed_;
  std::int64_t fruitful_ = 0;
  model::Microseconds first_time_ = 0;
  model::Microseconds last_time_ = 0;
};

}  // namespace ebbline::collector
