// OpenCL memory, in buffers from clCreateBuffer.
#include "pool/boundary.h"

#ifdef EBBLINE_POOL_HAS_OPENCL
#include <array>
#include <bit>
#include <utility>

#include "ebbline/pool_opencl.h"
#include "pool/backends/library.h"

namespace ebbline::pool {
namespace {

void check(cl_int result, const char* call) {
  if (result < CL_SUCCESS) fail(EBBLINE_POOL_BACKEND_FAILED, "%s failed with %d", call, result);
}

#define EBBLINE_POOL_OPENCL_CALLS(X) \
  X(clGetPlatformIDs)                \
  X(clGetDeviceIDs)                  \
  X(clGetDeviceInfo)                 \
  X(clRetainContext)                 \
  X(clReleaseContext)                \
  X(clCreateBuffer)                  \
  X(clReleaseMemObject)              \
  X(clGetCommandQueueInfo)           \
  X(clEnqueueMarkerWithWaitList)     \
  X(clFlush)                         \
  X(clGetEventInfo)                  \
  X(clWaitForEvents)                 \
  X(clReleaseEvent)

struct Driver {
#define DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  EBBLINE_POOL_OPENCL_CALLS(DECLARE)
#undef DECLARE

  Driver() {
    const Library library("libOpenCL.so.1");
#define BIND(name) library.bind(name, #name);
    EBBLINE_POOL_OPENCL_CALLS(BIND)
#undef BIND
  }
};

class Marker final : public Fence {
 public:
  Marker(const Driver& driver, cl_command_queue queue) : driver_(driver) {
    check(driver_.clEnqueueMarkerWithWaitList(queue, 0, nullptr, &event_),
          "clEnqueueMarkerWithWaitList");
  }
  ~Marker() override { driver_.clReleaseEvent(event_); }

  bool is_done() override {
    cl_int status = CL_QUEUED;
    check(driver_.clGetEventInfo(event_, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                                 nullptr),
          "clGetEventInfo");
    check(status, "a command on an OpenCL queue");
    return status == CL_COMPLETE;
  }

  void wait() override { check(driver_.clWaitForEvents(1, &event_), "clWaitForEvents"); }

 private:
  const Driver& driver_;
  cl_event event_ = nullptr;
};

class OpenCl final : public Backend {
 public:
  OpenCl(cl_context context, cl_device_id device) : context_(context) {
    require(context != nullptr && device != nullptr, "an OpenCL pool needs a context and a device");
    total_ = info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    const std::uint64_t bits = info<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN);
    traits_.memory = "opencl:" + std::to_string(ordinal(device));
    traits_.alignment = std::bit_ceil(std::max(traits_.alignment, bits / 8));
    traits_.largest_segment = info<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    check(driver_.clRetainContext(context), "clRetainContext");
  }
  ~OpenCl() override { driver_.clReleaseContext(context_); }

  std::optional<ebbline_pool_segment> acquire(std::uint64_t size) override {
    cl_int result = CL_SUCCESS;
    cl_mem buffer = driver_.clCreateBuffer(context_, CL_MEM_READ_WRITE, size, nullptr, &result);
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_RESOURCES ||
        result == CL_OUT_OF_HOST_MEMORY) {
      return std::nullopt;
    }
    check(result, "clCreateBuffer");
    return ebbline_pool_segment{.memory = reinterpret_cast<std::uint64_t>(buffer)};
  }

  void release(ebbline_pool_segment segment, std::uint64_t /*size*/) noexcept override {
    driver_.clReleaseMemObject(reinterpret_cast<cl_mem>(segment.memory));
  }

  // OpenCL does not tell what is free.
  Capacity capacity() override { return {.total = total_}; }

  bool is_asynchronous(void* stream) override {
    if (stream == nullptr) return false;
    cl_command_queue_properties properties = 0;
    check(driver_.clGetCommandQueueInfo(static_cast<cl_command_queue>(stream), CL_QUEUE_PROPERTIES,
                                        sizeof properties, &properties, nullptr),
          "clGetCommandQueueInfo");
    require((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0,
            "an out-of-order queue cannot order the reuse of a block");
    return true;
  }

  std::shared_ptr<Fence> record_fence(void* stream) override {
    auto* queue = static_cast<cl_command_queue>(stream);
    auto marker = std::make_shared<Marker>(driver_, queue);
    // Or else the marker might never start.
    check(driver_.clFlush(queue), "clFlush");
    return marker;
  }

 private:
  template <typename Value>
  Value info(cl_device_id device, cl_device_info what) const {
    Value value{};
    check(driver_.clGetDeviceInfo(device, what, sizeof value, &value, nullptr), "clGetDeviceInfo");
    return value;
  }

  // As `ebbline run` numbers devices: through all platforms, in the loader's order.
  std::size_t ordinal(cl_device_id device) const {
    for (cl_device_id parent = device; parent != nullptr;) {
      device = std::exchange(parent, nullptr);
      driver_.clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id),
                              static_cast<void*>(&parent), nullptr);
    }
    std::array<cl_platform_id, 16> platforms{};
    driver_.clGetPlatformIDs(platforms.size(), platforms.data(), nullptr);
    std::size_t before = 0;
    for (cl_platform_id platform : platforms) {
      std::array<cl_device_id, 64> devices{};
      if (platform == nullptr) break;
      driver_.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, devices.size(), devices.data(), nullptr);
      const auto* found = std::ranges::find(devices, device);
      if (found != devices.end()) return before + (found - devices.data());
      before += devices.size() - std::ranges::count(devices, nullptr);
    }
    return before;
  }

  const Driver driver_;
  cl_context context_;
  std::uint64_t total_ = 0;
};

}  // namespace
}  // namespace ebbline::pool

ebbline_pool_status ebbline_pool_create_opencl(cl_context context, cl_device_id device,
                                               const ebbline_pool_options* options,
                                               ebbline_pool** pool) {
  using namespace ebbline::pool;
  return guarded([&] { create_pool(std::make_unique<OpenCl>(context, device), options, pool); });
}

#else

extern "C" EBBLINE_POOL_API ebbline_pool_status ebbline_pool_create_opencl(void*, void*,
                                                                           const void*, void*) {
  using namespace ebbline::pool;
  return guarded([] { fail(EBBLINE_POOL_UNSUPPORTED, "the pool was built without OpenCL"); });
}

#endif
