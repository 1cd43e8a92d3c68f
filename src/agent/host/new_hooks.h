// Hooks for new and delete, which jemalloc and tcmalloc serve without calling malloc.
#pragma once

namespace ebbline::agent {

// Whether no one has replaced new or delete. The first call is not for hooks.
bool operators_are_standard();

}  // namespace ebbline::agent
