// Keeps what filled each memory of a process at its highest point, and when a request failed.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/recording.h"

namespace ebbline::collector {

using Gauges = std::array<std::int64_t, model::kFixedGauges>;
using Accounts = std::map<unsigned, model::Account>;

std::int64_t live_on_host(const Gauges& gauges);

class Snapshots {
 public:
  void change_site(model::Id site, unsigned size_class, std::int64_t bytes);
  void look_for_peaks(model::Microseconds time, const Gauges& gauges, const Accounts& accounts);
  // Fills in its levels and its count.
  void add_failure(model::Snapshot failure, const Gauges& gauges, const Accounts& accounts);

  [[nodiscard]] std::vector<model::Snapshot> all() const;

 private:
  struct SiteLevel {
    unsigned size_class = 0;
    std::int64_t bytes = 0;
  };
  struct Peak {
    std::int64_t height = 0;
    model::Snapshot snapshot;
  };

  [[nodiscard]] std::vector<model::Change> levels_of(const std::string& memory,
                                                     const Gauges& gauges,
                                                     const Accounts& accounts) const;

  std::unordered_map<model::Id, SiteLevel> sites_;
  std::map<std::string, Peak> peaks_;
  std::vector<model::Snapshot> failures_;
};

}  // namespace ebbline::collector
