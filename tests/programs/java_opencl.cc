// The native methods of DeviceBuffers.java.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <jni.h>

#include <bit>

namespace {

cl_context g_context;
cl_command_queue g_queue;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the JVM asks for these names.
extern "C" void Java_DeviceBuffers_open(JNIEnv* /*jni*/, jclass /*type*/) {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  g_context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  g_queue = clCreateCommandQueueWithProperties(g_context, device, nullptr, nullptr);
}

extern "C" jlong Java_DeviceBuffers_create(JNIEnv* /*jni*/, jclass /*type*/, jint bytes) {
  cl_mem buffer = clCreateBuffer(g_context, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);  // GARBAGE
  for (int pass = 0; buffer != nullptr && pass < 32; ++pass)
    clEnqueueFillBuffer(g_queue, buffer, &pass, sizeof pass, 0, bytes, 0, nullptr, nullptr);
  clFinish(g_queue);
  return std::bit_cast<jlong>(buffer);
}

extern "C" void Java_DeviceBuffers_release(JNIEnv* /*jni*/, jclass /*type*/, jlong buffer) {
  clReleaseMemObject(std::bit_cast<cl_mem>(buffer));
}
// NOLINTEND(readability-identifier-naming)
