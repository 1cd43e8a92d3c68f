// Julia's ccall, ctypes and deep-bound libraries find libc's allocator without passing a preloaded
// library. Where they would reach the very function that our hook calls, they get the hook.
#pragma once

namespace ebbline::agent {

bool is_host_function(const char* name);

// Our hook for `name` if that forwards to `target`, and otherwise `target`. Enters the loader.
void* hook_in_place_of(const char* name, void* target);

}  // namespace ebbline::agent
