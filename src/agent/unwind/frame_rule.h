// Reads from .eh_frame how to get from a function's frame to its caller's.
#pragma once

#include <cstdint>

namespace ebbline::agent {

// The canonical frame address (CFA) is the caller's stack pointer.
struct FrameRule {
  enum class Kind : std::uint8_t {
    kUnsupported,
    kOutermost,
    kFromStackPointer,    // CFA = sp + cfa_offset
    kFromFramePointer,    // CFA = fp + cfa_offset
    kBehindFramePointer,  // CFA = *(fp + cfa_offset), in a function that realigns its stack
    kFramePointerChain,   // no unwind data, as in generated code
  };
  enum class SavedFramePointer : std::uint8_t { kUnchanged, kAtCfa, kAtFramePointer };

  std::int32_t cfa_offset = 0;
  std::int32_t return_offset = 0;
  std::int32_t frame_pointer_offset = 0;
  Kind kind = Kind::kUnsupported;
  SavedFramePointer saved_frame_pointer = SavedFramePointer::kUnchanged;
};

// `eh_frame_header` is the module's .eh_frame_hdr, and `address` lies inside an instruction.
FrameRule find_frame_rule(std::uintptr_t eh_frame_header, std::uintptr_t address);

}  // namespace ebbline::agent
