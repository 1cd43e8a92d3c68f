// `--signal-before-oom`: watches the room in each memory.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "collector/limits.h"
#include "control/outlook.h"
#include "wire/segment.h"

namespace ebbline::collector {

class Alarm {
 public:
  // Returns the memory that is about to run out, once in a run.
  std::optional<std::string> check(model::Microseconds now, const std::optional<Headroom>& host,
                                   std::span<const wire::Segment* const> segments);

 private:
  std::map<std::string, control::Outlook> outlooks_;
  bool has_rung_ = false;
};

}  // namespace ebbline::collector
