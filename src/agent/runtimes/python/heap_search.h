// Finds the Python objects that own sampled blocks, and the shortest path to each.
#pragma once

#include "agent/runtimes/python/api.h"

namespace ebbline::agent::python {

// search_heap(roots, first_roots, objects, tensor_types, array_type, blocks, seconds)
//
// Walks from the first `first_roots` of the list `roots`, and then from the rest. Appends to the
// list `objects` every root, owner and tensor, and what lies between, parents first. Returns rows
// of four int64: a position in `objects`, that of its parent or -1, a slot or -1, and the bytes
// that the sample stands for. The walk holds the GIL, runs no Python code, and changes no
// reference count. It uses tp_traverse, so it also sees what gc.freeze() hides.
Object* search_heap(Object* module, Object* arguments);

}  // namespace ebbline::agent::python
