// Reads the calling thread's Python frames. They cannot change while that thread is in a hook,
// so plain reads are safe with or without the GIL.
#pragma once

#include "agent/runtimes/python/layout.h"
#include "agent/runtimes/runtime.h"

namespace ebbline::agent::python {

bool prepare_frames(const Layout& layout);

// Frames are read only between the interpreter's start and its shutdown, which frees the
// frames of daemon threads while they still run.
void allow_frame_reads(bool allowed);
bool interpreter_is_readable();

std::size_t walk_frames(std::span<ManagedFrame> frames, std::span<NativeFrame>& native);

// A borrowed reference to a local variable of a frame object, or null. Only up to 3.12.
void* read_local(const void* frame_object, std::size_t index);

void describe_frame(const ManagedFrame& frame, FrameText& text);

}  // namespace ebbline::agent::python
