// A library loaded with RTLD_DEEPBIND binds past a preloaded one. Its import slots for dlsym, the
// allocator and the devices are pointed at our hooks, and the rest of its binding stays as it is.
#pragma once

namespace ebbline::agent {

// Covers the library and its dependencies, once each. Enters the loader.
void redirect_imports(void* handle);

}  // namespace ebbline::agent
