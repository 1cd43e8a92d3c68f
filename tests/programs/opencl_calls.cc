// Usage: opencl_calls healthy|buffer|written|image|shared. Takes each kind of memory in every
// step, and forgets 2 MiB of the named kind.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <ebbline/step.h>

#include <string_view>

extern "C" int run(const char* kind) {
  constexpr std::size_t kSize = 2 << 20;
  const std::string_view leak = kind;
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  cl_int error = CL_SUCCESS;
  clCreateBuffer(context, 0, std::size_t{1} << 50, nullptr, &error);
  if (error != CL_INVALID_BUFFER_SIZE) return 1;

  const cl_image_format format{CL_RGBA, CL_UNORM_INT8};
  const cl_image_desc shape{
      .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 1024, .image_height = 512};
  const cl_buffer_region half{0, kSize / 2};
  for (int step = 0; step < 40; ++step) {
    cl_mem buffer = clCreateBuffer(context, 0, kSize, nullptr, nullptr);  // buffer
    clReleaseMemObject(clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, nullptr));
    if (leak != "buffer") clReleaseMemObject(buffer);

    buffer = clCreateBufferWithProperties(context, nullptr, 0, kSize, nullptr, &error);  // written
    clEnqueueFillBuffer(queue, buffer, &step, sizeof step, 0, kSize, 0, nullptr, nullptr);
    clFinish(queue);
    if (leak != "written") clReleaseMemObject(buffer);

    cl_mem image = clCreateImage(context, 0, &format, &shape, nullptr, &error);  // image
    if (leak != "image") clReleaseMemObject(image);

    void* shared = clSVMAlloc(context, CL_MEM_READ_WRITE, kSize, 0);  // shared
    if (leak != "shared") clSVMFree(context, shared);
    shared = clSVMAlloc(context, CL_MEM_READ_WRITE, kSize, 0);
    clEnqueueSVMFree(queue, 1, &shared, nullptr, nullptr, 0, nullptr, nullptr);
    clFinish(queue);
    if (image == nullptr || shared == nullptr) return 2;
    ebbline_step();
  }
  return 0;
}

int main(int /*count*/, char** arguments) { return run(arguments[1]); }
