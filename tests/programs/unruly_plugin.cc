// Allocates as it is loaded, called and unloaded. PADDING moves its code, so that two builds which
// take turns at one address differ there.
#include <array>
#include <cstdlib>

#ifndef PADDING
#define PADDING 1
#endif

namespace {

thread_local std::array<volatile char, 100'000> g_own;

[[gnu::noinline]] void allocate() {
  std::array<volatile char, PADDING> frame{};
  void* volatile block = std::malloc(2'000'000 + frame[0]);
  std::free(block);
}

[[gnu::constructor, gnu::destructor]] void as_it_comes_and_goes() {
  g_own[1] = 1;
  allocate();
}

}  // namespace

extern "C" void work() {
  g_own[0] = 1;
  allocate();
}
