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
  bool redacts = false;
  std::string html_path;
  std::string pprof_path;
  std::vector<std::string> ignored;
};
int report(const ReportOptions& options);

int doctor();
// Takes a little memory from each device of `api`, as a job for the doctor to watch.
int try_devices(const std::string& api);
inline constexpr int kNoLibraryExitCode = 3;
inline constexpr int kNoDeviceExitCode = 4;

bool wants_colour(std::FILE* stream);
// One line on standard error, behind "ebbline: ".
void say(const std::string& message);

}  // namespace ebbline::cli
