// Takes the stacks of calls that open descriptors. Nothing is counted here and close is not
// hooked: the collector asks the kernel which descriptors are still open.
#pragma once

namespace ebbline::agent {

void prepare_descriptor_hooks();

}  // namespace ebbline::agent
