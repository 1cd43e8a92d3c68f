#include "agent/interpose/host_functions.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "agent/interpose/hook.h"

namespace ebbline::agent {

bool is_host_function(const char* name) {
  constexpr std::array<std::string_view, 14> kNames = {
      "malloc",         "free",   "calloc",  "realloc", "reallocarray", "memalign", "aligned_alloc",
      "posix_memalign", "valloc", "pvalloc", "mmap",    "mmap64",       "munmap",   "mremap"};
  return std::ranges::count(kNames, std::string_view(name)) > 0;
}

void* hook_in_place_of(const char* name, void* target) {
  const KeepErrno keep_errno;
  // Our reallocarray calls the next realloc, which may be another allocator's.
  const bool is_array = std::string_view(name) == "reallocarray";
  void* next = nullptr;
  void* ours = nullptr;
  const bool forwards_to_it = look_up(RTLD_NEXT, is_array ? "realloc" : name, next) &&
                              (is_array ? module_of(next) == module_of(target) : next == target);
  return forwards_to_it && !is_defined_before_agent("malloc") &&
                 look_up(open_module_of(reinterpret_cast<void*>(&hook_in_place_of)), name, ours)
             ? ours
             : target;
}

}  // namespace ebbline::agent
