// Replaces only the two basic operators, and counts on the others to call them.
#include <array>
#include <cstddef>
#include <new>

namespace {
alignas(16) std::array<char, 1 << 20> g_arena;
std::size_t g_used;
volatile int g_deletes;
char* volatile g_block;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  g_used += (size + 15) & ~std::size_t{15};
  return &g_arena.at(g_arena.size() - g_used);
}

[[gnu::noinline]] void operator delete(void* /*block*/) noexcept { g_deletes = g_deletes + 1; }

int main() {
  g_block = new char[100];
  delete[] g_block;
  return g_used > 0 && g_deletes == 1 ? 0 : 1;
}
