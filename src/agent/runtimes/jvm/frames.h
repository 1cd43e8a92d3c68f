// Java's frames: found inside a hook, and named outside it.
#pragma once

#include <jni.h>

#include "agent/runtimes/runtime.h"

namespace ebbline::agent::jvm {

// Returns false if this JVM cannot give frames inside a hook.
bool prepare_frames(void* library);

// From the thread itself, as it starts, and with null as it ends.
void set_thread(JNIEnv* jni);

std::size_t walk_frames(std::span<ManagedFrame> frames, std::span<NativeFrame>& native);

void name_frame(const ManagedFrame& frame, std::uint32_t id);

}  // namespace ebbline::agent::jvm
