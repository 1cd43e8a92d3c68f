// Usage: loads_library LIBRARY deep|local ARGUMENT. Calls the library's run().
#include <dlfcn.h>

#include <string_view>

int main(int /*count*/, char** arguments) {
  void* library = dlopen(
      arguments[1], RTLD_LAZY | (std::string_view(arguments[2]) == "deep" ? RTLD_DEEPBIND : 0));
  return reinterpret_cast<int (*)(const char*)>(dlsym(library, "run"))(arguments[3]);
}
