// Reads from a stack whose code is responsible for an allocation.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/recording.h"

namespace ebbline::analysis {

struct Blame {
  std::vector<model::Frame> stack;
  std::vector<model::Frame> own_frames;  // the user's, innermost first
  std::string library;                   // that asked for the memory; empty if unknown
  std::string key;                       // equal for stacks that are the same mistake
  bool is_tensor = false;
  bool is_graph_node = false;      // of PyTorch's autograd
  bool fills_known_cache = false;  // one of those that CPython and PyTorch keep small
  bool is_import = false;          // a module that the user's line loads
};

Blame blame(const model::Recording& recording, const model::Process& process, model::Id stack);

}  // namespace ebbline::analysis
