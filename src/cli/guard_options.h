// The guard's options as they were typed, and their check.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/job/guard.h"

namespace ebbline::cli {

struct TypedGuard {
  std::optional<std::string> limit;
  std::optional<std::string> headroom;
  std::vector<std::string> outsiders;
  bool collects = false;
  std::optional<std::string> signal;
};

// Throws Error, naming the option.
collector::GuardOptions read_guard(const TypedGuard& typed);

}  // namespace ebbline::cli
