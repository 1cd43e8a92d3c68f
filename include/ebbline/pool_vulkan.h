/* A pool over one type of Vulkan memory. Bind a resource at a block's `memory` and `offset`. */
#ifndef EBBLINE_POOL_VULKAN_H
#define EBBLINE_POOL_VULKAN_H

#include <vulkan/vulkan_core.h>

#include "pool.h"

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

typedef struct ebbline_pool_vulkan {
  size_t struct_size;
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance instance; /* of Vulkan 1.1, or 1.2 for streams */
  VkPhysicalDevice physical_device;
  VkDevice device;
  uint32_t memory_type; /* if the host can see it, it stays mapped and blocks have addresses */
  VkMemoryAllocateFlags allocate_flags;
} ebbline_pool_vulkan;

/* A stream is a pointer to one of these, or null for blocks that are freed only once the device has
 * finished with them. The pool reads it from any thread, and never touches a queue. Within one
 * stream, your barriers must order the uses of a block as they would those of one buffer. */
typedef struct ebbline_pool_vulkan_stream {
  VkSemaphore timeline;
  uint64_t submitted;
} ebbline_pool_vulkan_stream;

/* Call it after submitting work that signals `value`, and before freeing that work's blocks. */
static inline void ebbline_pool_vulkan_submitted(ebbline_pool_vulkan_stream* stream,
                                                 uint64_t value) {
  __atomic_store_n(&stream->submitted, value, __ATOMIC_RELEASE);
}

/* The device must outlive the pool. */
EBBLINE_POOL_API ebbline_pool_status ebbline_pool_create_vulkan(const ebbline_pool_vulkan* vulkan,
                                                                const ebbline_pool_options* options,
                                                                ebbline_pool** pool);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
