// The Vulkan Memory Allocator is a header, whose functions must be compiled in one file. They stay
// calls for the benchmark, as the pool's do.
#if __has_include(<vk_mem_alloc.h>)
#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1
#include <vk_mem_alloc.h>
#endif
