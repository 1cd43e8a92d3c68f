// Decides when a running job's problem is sure enough to warn of.
#pragma once

#include <map>
#include <string>

#include "model/diagnosis.h"

namespace ebbline::control {

// Warm-up looks like growth for a while. So a problem must be there at every look, for five
// seconds, and until it has lasted half as long again as when it was first seen.
class Certainty {
 public:
  // The worst of the sure problems in the latest diagnosis, or null.
  const model::Finding* observe(const model::Diagnosis& diagnosis);

 private:
  struct Sighting {
    model::Microseconds time;
    std::int64_t sure_step;
  };

  model::StepSource source_ = model::StepSource::kSeconds;
  std::map<std::string, Sighting> first_sightings_;
};

}  // namespace ebbline::control
