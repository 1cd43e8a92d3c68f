// Traces of allocations: read from a file, or made up in the shape of a training loop.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bench {

struct Event {
  enum class Kind : std::uint8_t { kAllocate, kFree, kAlsoUse, kStep };
  Kind kind;
  std::uint32_t id = 0;  // from 0, without gaps
  std::uint64_t bytes = 0;
  std::uint32_t stream = 0;
};

struct Trace {
  std::string name;
  std::vector<Event> events;
  std::uint32_t blocks = 0;
};

// A CSV of `event,id,bytes`, as one step. What is live at its end is freed.
Trace read_trace(const std::string& path);

// The same blocks again, each pass as one step.
Trace repeated(const Trace& trace, int passes);

struct Shape {
  bool varies = false;  // whether each step has its own sequence length
  std::uint32_t streams = 1;
  std::uint32_t seed = 1;
};

// A transformer's training: weights, activations that are kept for the backward pass, temporaries,
// gradients and the optimizer's state. With more streams, one prefetches batches and one reduces
// gradients, and the rest run micro-batches of their own.
Trace generate_trace(Shape shape, int steps);

}  // namespace bench
