/* A pool over OpenCL buffers. A block is the region of the cl_mem `memory` at `offset`, which is
 * aligned for clCreateSubBuffer. */
#ifndef EBBLINE_POOL_OPENCL_H
#define EBBLINE_POOL_OPENCL_H

#include <CL/cl.h>

#include "pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A stream is an in-order cl_command_queue, or null for blocks that are freed only once the device
 * has finished with them. The pool retains the context. */
EBBLINE_POOL_API ebbline_pool_status ebbline_pool_create_opencl(cl_context context,
                                                                cl_device_id device,
                                                                const ebbline_pool_options* options,
                                                                ebbline_pool** pool);

#ifdef __cplusplus
}
#endif

#endif
