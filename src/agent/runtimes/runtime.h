// What the agent needs from a managed runtime, such as CPython.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "wire/records.h"

namespace ebbline::agent {

struct ManagedFrame {
  std::uint64_t key;      // equal keys mean the same position in the same code
  std::uintptr_t anchor;  // an address in the native frame that runs this one
  std::uintptr_t code;
  std::int64_t position;
};

struct FrameText {
  wire::ManagedFrameRecord record;
  std::array<char, 2048> names;  // the function, then the file, in UTF-8
};

// All are called inside allocator hooks.
struct Runtime {
  // Fills in the calling thread's frames, innermost first, and returns how many.
  std::size_t (*walk)(std::span<ManagedFrame> frames);
  // Only for a frame that walk() has just returned.
  void (*describe)(const ManagedFrame& frame, FrameText& text);
  // Called now and then, so that the runtime can finish attaching once it has started, and
  // arrange for a probe that the collector wants.
  void (*poll)(bool at_step);
  // Brings the counts up to date with what the runtime holds free. Under the sampler's lock.
  void (*refresh)();
};

// Null in a native program.
extern constinit const Runtime* g_runtime;  // NOLINT(bugprone-dynamic-static-initializers)

void find_runtime(bool line_buffer_output);

}  // namespace ebbline::agent
