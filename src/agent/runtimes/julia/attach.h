// Julia: names for the frames of its generated code, and its collector.
#pragma once

namespace ebbline::agent::julia {

// Does nothing unless the program links to libjulia.
void attach();

}  // namespace ebbline::agent::julia
