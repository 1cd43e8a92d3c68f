// Usage: on_opencl [leak]. The pool on the first OpenCL device.
#define CL_TARGET_OPENCL_VERSION 120
#include <ebbline/pool_opencl.h>

#include "round_trip.h"

namespace {

using Block = ebbline::Pool::Block;

void check(cl_int result) { expect(result == CL_SUCCESS, "an OpenCL call"); }

class Device {
 public:
  Device() {
    check(clGetContextInfo(context_, CL_CONTEXT_DEVICES, sizeof(cl_device_id),
                           static_cast<void*>(&device_), nullptr));
    queue_ = clCreateCommandQueue(context_, device_, 0, nullptr);
  }

  ebbline::Pool make_pool() { return {{}, ebbline_pool_create_opencl, context_, device_}; }
  void* stream() { return queue_; }

  // Through a sub-buffer, as a kernel would get the block.
  void send(const Block& block, const Words& words) {
    const cl_buffer_region region{block.offset, block.size};
    cl_int result = CL_SUCCESS;
    cl_mem part =
        clCreateSubBuffer(buffer(block), 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &result);
    check(result);
    check(clEnqueueWriteBuffer(queue_, part, CL_TRUE, 0, block.size, words.data(), 0, nullptr,
                               nullptr));
    check(clReleaseMemObject(part));
  }

  void copy(const Block& from, const Block& to) {
    check(clEnqueueCopyBuffer(queue_, buffer(from), buffer(to), from.offset, to.offset, from.size,
                              0, nullptr, nullptr));
  }

  Words receive(const Block& block) {
    Words words(block.size / 4);
    check(clEnqueueReadBuffer(queue_, buffer(block), CL_TRUE, block.offset, block.size,
                              words.data(), 0, nullptr, nullptr));
    return words;
  }

  void hold() {
    gate_ = clCreateUserEvent(context_, nullptr);
    check(clEnqueueBarrierWithWaitList(queue_, 1, &gate_, nullptr));
  }
  void let_go() { check(clSetUserEventStatus(gate_, CL_COMPLETE)); }

 private:
  static cl_mem buffer(const Block& block) { return reinterpret_cast<cl_mem>(block.memory); }

  cl_context context_ =
      clCreateContextFromType(nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, nullptr);
  cl_device_id device_ = nullptr;
  cl_command_queue queue_ = nullptr;
  cl_event gate_ = nullptr;
};

}  // namespace

int main(int count, char** arguments) { return run<Device>(count, arguments); }
