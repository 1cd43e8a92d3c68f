// Vulkan memory of one type, in segments from vkAllocateMemory.
#include "pool/boundary.h"

#ifdef EBBLINE_POOL_HAS_VULKAN
#include <bit>
#include <string_view>
#include <vector>

#include "ebbline/pool_vulkan.h"

namespace ebbline::pool {
namespace {

void check(VkResult result, const char* call) {
  if (result < VK_SUCCESS) fail(EBBLINE_POOL_BACKEND_FAILED, "%s failed with %d", call, result);
}

#define EBBLINE_POOL_VULKAN_CALLS(X)      \
  X(vkEnumeratePhysicalDevices)           \
  X(vkEnumerateDeviceExtensionProperties) \
  X(vkGetPhysicalDeviceProperties2)       \
  X(vkGetPhysicalDeviceMemoryProperties2) \
  X(vkGetDeviceProcAddr)                  \
  X(vkAllocateMemory)                     \
  X(vkFreeMemory)                         \
  X(vkMapMemory)

struct Driver {
#define DECLARE(name) PFN_##name name = nullptr;
  EBBLINE_POOL_VULKAN_CALLS(DECLARE)
  DECLARE(vkWaitSemaphores)
#undef DECLARE

  explicit Driver(const ebbline_pool_vulkan& setting) {
    require(setting.get_instance_proc_addr != nullptr && setting.instance != nullptr &&
                setting.physical_device != nullptr && setting.device != nullptr,
            "a Vulkan pool needs vkGetInstanceProcAddr, an instance and both devices");
#define BIND(name)                                                                                \
  (name) = reinterpret_cast<PFN_##name>(setting.get_instance_proc_addr(setting.instance, #name)); \
  if ((name) == nullptr) fail(EBBLINE_POOL_UNSUPPORTED, "the Vulkan instance lacks " #name);
    EBBLINE_POOL_VULKAN_CALLS(BIND)
#undef BIND
    for (const char* name : {"vkWaitSemaphores", "vkWaitSemaphoresKHR"}) {
      if (vkWaitSemaphores != nullptr) break;
      vkWaitSemaphores =
          reinterpret_cast<PFN_vkWaitSemaphores>(vkGetDeviceProcAddr(setting.device, name));
    }
  }
};

class TimelinePoint final : public Fence {
 public:
  TimelinePoint(const Driver& driver, VkDevice device, const ebbline_pool_vulkan_stream& stream)
      : driver_(driver),
        device_(device),
        timeline_(stream.timeline),
        // Pairs with the release in ebbline_pool_vulkan_submitted().
        value_(__atomic_load_n(&stream.submitted, __ATOMIC_ACQUIRE)) {}

  bool is_done() override { return is_reached_within(0); }
  void wait() override {
    while (!is_reached_within(kUnlimited)) {
    }
  }

 private:
  bool is_reached_within(std::uint64_t nanoseconds) const {
    const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                   .semaphoreCount = 1,
                                   .pSemaphores = &timeline_,
                                   .pValues = &value_};
    const VkResult result = driver_.vkWaitSemaphores(device_, &info, nanoseconds);
    check(result, "vkWaitSemaphores");
    return result == VK_SUCCESS;
  }

  const Driver& driver_;
  VkDevice device_;
  VkSemaphore timeline_;
  std::uint64_t value_;
};

class Vulkan final : public Backend {
 public:
  explicit Vulkan(const ebbline_pool_vulkan& setting) : setting_(setting), driver_(setting) {
    VkPhysicalDeviceMemoryProperties2 memory{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    driver_.vkGetPhysicalDeviceMemoryProperties2(setting.physical_device, &memory);
    require(setting.memory_type < memory.memoryProperties.memoryTypeCount,
            "the Vulkan device has no such memory type");
    type_ = memory.memoryProperties.memoryTypes[setting.memory_type];
    heap_ = memory.memoryProperties.memoryHeaps[type_.heapIndex];
    has_budget_ = has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);

    VkPhysicalDeviceMaintenance3Properties largest{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceProperties2 device{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &largest};
    driver_.vkGetPhysicalDeviceProperties2(setting.physical_device, &device);
    const VkPhysicalDeviceLimits& limits = device.properties.limits;
    const bool is_local = (heap_.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0;
    traits_.memory = is_local ? "vulkan:" + std::to_string(ordinal()) : "pinned";
    // Then a buffer may lie beside an image, and a flush touches no other block.
    traits_.alignment = std::bit_ceil(
        std::max({traits_.alignment, limits.bufferImageGranularity, limits.nonCoherentAtomSize}));
    traits_.largest_segment = std::min(heap_.size, largest.maxMemoryAllocationSize);
  }

  std::optional<ebbline_pool_segment> acquire(std::uint64_t size) override {
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = setting_.allocate_flags};
    const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .pNext = flags.flags != 0 ? &flags : nullptr,
                                    .allocationSize = size,
                                    .memoryTypeIndex = setting_.memory_type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    void* address = nullptr;
    VkResult result = driver_.vkAllocateMemory(setting_.device, &info, nullptr, &memory);
    if (result == VK_SUCCESS && (type_.propertyFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0) {
      result = driver_.vkMapMemory(setting_.device, memory, 0, VK_WHOLE_SIZE, 0, &address);
      if (result != VK_SUCCESS) driver_.vkFreeMemory(setting_.device, memory, nullptr);
    }
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY ||
        result == VK_ERROR_TOO_MANY_OBJECTS || result == VK_ERROR_MEMORY_MAP_FAILED) {
      return std::nullopt;
    }
    check(result, "vkAllocateMemory");
    return ebbline_pool_segment{.address = address,
                                .memory = reinterpret_cast<std::uint64_t>(memory)};
  }

  void release(ebbline_pool_segment segment, std::uint64_t /*size*/) noexcept override {
    driver_.vkFreeMemory(setting_.device, reinterpret_cast<VkDeviceMemory>(segment.memory),
                         nullptr);
  }

  Capacity capacity() override {
    if (!has_budget_) return {.total = heap_.size};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
    driver_.vkGetPhysicalDeviceMemoryProperties2(setting_.physical_device, &memory);
    const std::uint64_t allowed = budget.heapBudget[type_.heapIndex];
    return {.total = heap_.size,
            .available = allowed - std::min(allowed, budget.heapUsage[type_.heapIndex])};
  }

  bool is_asynchronous(void* stream) override {
    if (stream != nullptr && driver_.vkWaitSemaphores == nullptr)
      fail(EBBLINE_POOL_UNSUPPORTED, "streams need a Vulkan device with timeline semaphores");
    return stream != nullptr;
  }

  std::shared_ptr<Fence> record_fence(void* stream) override {
    return std::make_shared<TimelinePoint>(driver_, setting_.device,
                                           *static_cast<ebbline_pool_vulkan_stream*>(stream));
  }

 private:
  // For the calls that first give a count and then fill an array.
  template <typename Item, typename Call>
  static std::vector<Item> enumerate(Call call) {
    std::uint32_t count = 0;
    check(call(&count, nullptr), "a Vulkan enumeration");
    std::vector<Item> items(count);
    check(call(&count, items.data()), "a Vulkan enumeration");
    items.resize(count);
    return items;
  }

  bool has_extension(std::string_view name) const {
    const auto all = enumerate<VkExtensionProperties>([&](auto... list) {
      return driver_.vkEnumerateDeviceExtensionProperties(setting_.physical_device, nullptr,
                                                          list...);
    });
    return std::ranges::any_of(all, [&](const auto& one) { return name == one.extensionName; });
  }

  std::ptrdiff_t ordinal() const {
    const auto all = enumerate<VkPhysicalDevice>([&](auto... list) {
      return driver_.vkEnumeratePhysicalDevices(setting_.instance, list...);
    });
    return std::ranges::find(all, setting_.physical_device) - all.begin();
  }

  const ebbline_pool_vulkan setting_;
  const Driver driver_;
  VkMemoryType type_{};
  VkMemoryHeap heap_{};
  bool has_budget_ = false;
};

}  // namespace
}  // namespace ebbline::pool

ebbline_pool_status ebbline_pool_create_vulkan(const ebbline_pool_vulkan* vulkan,
                                               const ebbline_pool_options* options,
                                               ebbline_pool** pool) {
  using namespace ebbline::pool;
  return guarded([&] { create_pool(std::make_unique<Vulkan>(read_sized(vulkan)), options, pool); });
}

#else

extern "C" EBBLINE_POOL_API ebbline_pool_status ebbline_pool_create_vulkan(const void*, const void*,
                                                                           void*) {
  using namespace ebbline::pool;
  return guarded([] { fail(EBBLINE_POOL_UNSUPPORTED, "the pool was built without Vulkan"); });
}

#endif
