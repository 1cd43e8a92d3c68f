// Reads a recording, also one that is still being written.
#pragma once

#include <string>

#include "model/recording.h"

namespace ebbline::recording {

// Every id in the result refers to an entry, except that a site gauge may lack its site.
// Throws Error for a file that is missing, foreign, damaged or too new.
model::Recording read(const std::string& path);

}  // namespace ebbline::recording
