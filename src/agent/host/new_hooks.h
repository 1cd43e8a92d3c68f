// Hooks for new and delete, which jemalloc and tcmalloc serve without calling malloc.
#pragma once

namespace ebbline::agent {

void prepare_new_hooks();

}  // namespace ebbline::agent
