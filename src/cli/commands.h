// The commands of `ebbline`. Each returns its exit code, or throws Error.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "collector/job/job.h"

namespace ebbline::cli {

inline constexpr int kUsageExitCode = 2;

int run(collector::JobOptions options);

struct ReportOptions {
  std::vector<std::string> recordings;
  bool json = false;
  bool stacks = false;
};
int report(const ReportOptions& options);

int doctor();

bool wants_colour(std::FILE* stream);
// One line on standard error, behind "ebbline: ".
void say(const std::string& message);

}  // namespace ebbline::cli
