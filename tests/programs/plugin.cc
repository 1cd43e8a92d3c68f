// A library to be loaded by a job.
#include <cstdlib>
#include <new>

void* volatile g_block;

extern "C" {

void lose(std::size_t size) { g_block = std::malloc(size); }

void* take(std::size_t size) { return std::malloc(size); }

void release(void* block) { std::free(block); }

// No hook has this name of glibc's.
void free_in_glibc(void* block) asm("__libc_free");
void release_unseen(void* block) { free_in_glibc(block); }

int survives_failed_new(std::size_t size) {
  static int handled = 0;
  std::set_new_handler([] {
    ++handled;
    std::set_new_handler(nullptr);
  });
  try {
    g_block = operator new(size);
  } catch (const std::bad_alloc&) {
    return static_cast<int>(handled == 1 && operator new(size, std::nothrow) == nullptr);
  }
  return 0;
}
}
