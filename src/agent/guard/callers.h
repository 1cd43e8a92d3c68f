// Whose code has made the call that a hook is serving.
#pragma once

#include <string_view>

namespace ebbline::agent::guard {

// Whether a library that the headroom is kept for has asked, and not through a pool.
bool is_outsider_calling();

struct Caller {
  bool is_generated = false;
  std::string_view library;  // its path
};
// The code that called the hook itself.
Caller direct_caller();

}  // namespace ebbline::agent::guard
