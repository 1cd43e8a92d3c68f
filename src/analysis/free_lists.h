// A full collection also empties CPython's free lists, and the job then fills them again.
#pragma once

#include "analysis/floor.h"

namespace ebbline::analysis {

// Whether that fall of a class, in a collection, can have been a free list.
bool may_be_free_list(unsigned size_class, double fall);

// For each point, the bytes that have only refilled such a fall, which came just before the point
// `after`. That is what `series`, with the fall undone, gains beyond its earlier pace.
Series find_refill(Steps steps, const Series& series, std::size_t after, double fall);

}  // namespace ebbline::analysis
