// Looks at processes and programs from outside, to find those that no agent reports.
#pragma once

#include <string>
#include <vector>

#include "model/recording.h"

namespace ebbline::collector {

struct FoundProcess {
  int pid;
  int parent_pid;
  std::string executable;  // its command name where the path may not be read
};

// `root` and its living descendants, parents first.
std::vector<FoundProcess> scan_process_tree(int root);

// Why the loader would not put the agent in this program.
model::Gap why_unwatched(const std::string& executable);

// Whether the process still maps the file that we have at `segment`. An exec ends that.
bool shares_segment(int pid, const void* segment);

}  // namespace ebbline::collector
