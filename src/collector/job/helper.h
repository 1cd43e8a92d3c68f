// Starts one of the processes that `run` keeps beside the job.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "collector/descriptor.h"

namespace ebbline::collector {

// Forks and runs `body` with one end of a link; returns the pid and the other end. The helper
// holds no descriptors but `kept`, and blocks every signal, which are all meant for the job.
std::pair<int, Descriptor> start_helper(const char* name, std::vector<int> kept,
                                        const std::function<void(const Descriptor& link)>& body);

}  // namespace ebbline::collector
