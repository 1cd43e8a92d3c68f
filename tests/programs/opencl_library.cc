// A library that hands out device buffers, and records each in a later call.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <cstdlib>

namespace {
void* volatile g_entry = nullptr;
}

extern "C" void make_buffer(int bytes) {
  static cl_context context =
      clCreateContextFromType(nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, nullptr);
  g_entry = clCreateBuffer(context, 0, bytes, nullptr, nullptr);
}

extern "C" void record_buffer(int bytes) { g_entry = std::malloc(bytes); }
