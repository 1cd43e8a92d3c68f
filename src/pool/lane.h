// The pool's books for one stream.
#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "pool/backend.h"
#include "pool/bins.h"

namespace ebbline::pool {

// Streams that work side by side grow in ranges of their own, or else their blocks would alternate
// and could not be joined. Beyond this many, they share.
inline constexpr unsigned kTracks = 8;

// A block's use on a stream other than its own.
struct Use {
  BlockId block;
  Lane* lane;
  std::uint64_t epoch = 0;  // that lane's, when the block was freed
};

struct Mark {
  std::shared_ptr<Fence> fence;
  std::uint64_t epoch = 0;  // covers the frees of this epoch and of all before
  bool hands_over = false;
};

struct Lane {
  std::uint64_t epoch = 1;       // rises with each fence
  std::uint64_t references = 0;  // from blocks that are not yet free
  bool is_retired = false;
  std::uint64_t last_active = 0;  // by the clock in Streams
  bool is_handing_over = false;
  std::uint8_t track = 0;
  void* stream = nullptr;
  Bins free;               // what only this stream may take, since its work may still use it
  std::list<Mark> marks;   // oldest first
  std::list<Use> awaited;  // pending blocks, oldest first
};

}  // namespace ebbline::pool
