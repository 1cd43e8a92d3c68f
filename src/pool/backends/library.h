// A driver's library, loaded when a pool first needs it, and never unloaded.
#pragma once

#include <dlfcn.h>

#include "pool/error.h"

namespace ebbline::pool {

class Library {
 public:
  explicit Library(const char* name) : name_(name), handle_(dlopen(name, RTLD_NOW)) {
    if (handle_ == nullptr) fail(EBBLINE_POOL_UNSUPPORTED, "no driver was found: %s", dlerror());
  }

  template <typename Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr)
      fail(EBBLINE_POOL_UNSUPPORTED, "%s is too old: it lacks %s", name_, name);
  }

 private:
  const char* name_;
  void* handle_;
};

}  // namespace ebbline::pool
