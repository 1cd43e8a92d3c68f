// What a report says of each memory whatever the verdict: its use, its peak, and what it refused.
#pragma once

#include <map>

#include "analysis/moments.h"

namespace ebbline::analysis {

class Overview {
 public:
  void add(const Moments& moments);
  void fill_in(model::Diagnosis& diagnosis);

 private:
  void add_usage(const Moments& moments);

  std::map<std::pair<std::string, std::string>, model::Usage> usage_;
  std::map<std::string, model::Occupancy> peaks_;  // of the process that held most
  std::multimap<model::Microseconds, model::Refusal, std::greater<>> refusals_;
};

}  // namespace ebbline::analysis
