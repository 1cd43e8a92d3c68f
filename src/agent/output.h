// The job's standard output, where the collector reads it for steps.
#pragma once

#include <sys/stat.h>

#include <cstdlib>

#include "wire/channel.h"

namespace ebbline::agent {

// Output that the job sends elsewhere, as inside a pipeline, keeps its buffering.
inline bool is_read_for_steps(int descriptor) {
  const char* identity = getenv(wire::kOutputVariable);
  struct stat output{};
  if (identity == nullptr || fstat(descriptor, &output) != 0) return false;
  char* rest = nullptr;
  return std::strtoull(identity, &rest, 10) == output.st_dev && *rest == ':' &&
         std::strtoull(rest + 1, nullptr, 10) == output.st_ino;
}

}  // namespace ebbline::agent
