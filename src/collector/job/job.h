// Runs a command under the agent, with the collector beside it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collector/job/guard.h"

namespace ebbline::collector {

struct JobOptions {
  std::vector<std::string> command;
  std::string recording_path;
  bool overwrite = false;
  std::string step_regex;
  bool read_output = true;
  bool allows_probes = true;
  std::vector<std::string> ignored;
  GuardOptions guard;
  std::function<void()> before_start;  // called once nothing more can be refused
};

struct JobResult {
  int exit_code = 0;              // 128 + the signal, where it was killed
  std::string recording_trouble;  // why the recording ends early, if it does
};

// Throws Error or LaunchError only before the job has started, and then leaves no file behind.
// Standard input and output belong to the job from then on.
JobResult run_job(const JobOptions& options);

}  // namespace ebbline::collector
