// The guard's settings, and the board through which the job's processes get them.
#pragma once

#include <string>

#include "wire/board.h"

namespace ebbline::collector {

struct GuardOptions {
  wire::GuardSettings settings;
  int signal = 0;    // to send before memory runs out
  std::string text;  // the options, for the recording
};

// Returns what the job's channel variable must hold. The board stays mapped in this process.
// Throws Error.
std::string share_guard(const wire::GuardSettings& settings, const std::string& channel);

}  // namespace ebbline::collector
