// What the rest of the agent needs from the device back ends.
#pragma once

namespace ebbline::agent {

// Asks the drivers for the figures that change without a call. Not for allocator hooks.
void refresh_devices();

// Whether a CUDA stream is being captured, during which finalizers must not run.
bool is_device_capturing();

// For a forked child, which inherits no device memory.
void reset_devices();

}  // namespace ebbline::agent
