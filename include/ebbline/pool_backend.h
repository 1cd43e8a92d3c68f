/* A pool over memory of your own. */
#ifndef EBBLINE_POOL_BACKEND_H
#define EBBLINE_POOL_BACKEND_H

#include "pool.h"

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* Either may be zero. Both are passed on in each block. */
typedef struct ebbline_pool_segment {
  void* address;
  uint64_t memory;
} ebbline_pool_segment;

/* A function that fails must change nothing, and returns EBBLINE_POOL_OUT_OF_MEMORY if more room
 * could help. All but wait_fence and drop_fence are called one at a time, and none may call the
 * pool. The pool never touches the memory itself. */
typedef struct ebbline_pool_backend {
  size_t struct_size;
  void* context;
  const char* memory; /* as in <ebbline/note.h>, for `ebbline run`; may be null */
  uint64_t alignment; /* of every block and segment: a power of two from 64; 0 is 256 */
  uint64_t page_size; /* memory is taken in multiples of this power of two; 0 is 2 MiB */

  /* Takes a segment. With `map`, it takes only addresses, which start at a page. */
  ebbline_pool_status (*acquire)(void* context, uint64_t size, ebbline_pool_segment* segment);
  void (*release)(void* context, ebbline_pool_segment segment, uint64_t size);

  /* Optional, together: back whole pages with memory. An unmap may span or split earlier maps. */
  ebbline_pool_status (*map)(void* context, ebbline_pool_segment segment, uint64_t offset,
                             uint64_t size);
  ebbline_pool_status (*unmap)(void* context, ebbline_pool_segment segment, uint64_t offset,
                               uint64_t size);

  /* Optional: the device's size, and what is free of it. Headroom needs it. */
  ebbline_pool_status (*capacity)(void* context, uint64_t* total, uint64_t* available);

  /* Optional, together: a fence is done once all that was queued before it on its stream is.
   * Without them, streams are ignored. */
  ebbline_pool_status (*record_fence)(void* context, void* stream, void** fence);
  ebbline_pool_status (*query_fence)(void* context, void* fence, int* done);
  ebbline_pool_status (*wait_fence)(void* context, void* fence);
  void (*drop_fence)(void* context, void* fence);
} ebbline_pool_backend;

/* The struct is copied. Its context must outlive the pool. */
EBBLINE_POOL_API ebbline_pool_status ebbline_pool_create_custom(const ebbline_pool_backend* backend,
                                                                const ebbline_pool_options* options,
                                                                ebbline_pool** pool);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
