// Usage: on_vulkan [leak]. The pool on the first Vulkan device, in memory that the host can see.
#include <ebbline/pool_vulkan.h>

#include <cstring>

#include "round_trip.h"

namespace {

using Block = ebbline::Pool::Block;

void check(VkResult result) { expect(result == VK_SUCCESS, "a Vulkan call"); }

class Device {
 public:
  Device() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                        .pApplicationInfo = &application};
    check(vkCreateInstance(&instance, nullptr, &setting_.instance));
    std::uint32_t count = 1;
    vkEnumeratePhysicalDevices(setting_.instance, &count, &setting_.physical_device);
    create_device();
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(setting_.physical_device, &memory);
    while ((memory.memoryTypes[setting_.memory_type].propertyFlags &
            VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0)
      ++setting_.memory_type;
    stream_.timeline = make_timeline();
    gate_ = make_timeline();
  }

  ~Device() {
    vkDeviceWaitIdle(device_);
    for (VkBuffer buffer : buffers_) vkDestroyBuffer(device_, buffer, nullptr);
    vkDestroySemaphore(device_, stream_.timeline, nullptr);
    vkDestroySemaphore(device_, gate_, nullptr);
    vkDestroyCommandPool(device_, commands_, nullptr);
    // Validation complains here of any memory that the pool has kept.
    vkDestroyDevice(device_, nullptr);
    vkDestroyInstance(setting_.instance, nullptr);
  }

  ebbline::Pool make_pool() { return {{}, ebbline_pool_create_vulkan, &setting_}; }
  void* stream() { return &stream_; }

  // The host is not on the stream, so it must wait for the block's last user.
  void send(const Block& block, const Words& words) {
    check(vkQueueWaitIdle(queue_));
    std::memcpy(block.address, words.data(), block.size);
  }

  void copy(const Block& from, const Block& to) {
    const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = commands_,
                                           .commandBufferCount = 1};
    VkCommandBuffer command = nullptr;
    check(vkAllocateCommandBuffers(device_, &info, &command));
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    check(vkBeginCommandBuffer(command, &begin));
    const VkBufferCopy region{.size = from.size};
    vkCmdCopyBuffer(command, bind(from), bind(to), 1, &region);
    check(vkEndCommandBuffer(command));

    const std::uint64_t value = stream_.submitted + 1;
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkTimelineSemaphoreSubmitInfo values{
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = 1,
        .pWaitSemaphoreValues = &gate_value_,
        .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &value};
    const VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                              .pNext = &values,
                              .waitSemaphoreCount = 1,
                              .pWaitSemaphores = &gate_,
                              .pWaitDstStageMask = &stage,
                              .commandBufferCount = 1,
                              .pCommandBuffers = &command,
                              .signalSemaphoreCount = 1,
                              .pSignalSemaphores = &stream_.timeline};
    check(vkQueueSubmit(queue_, 1, &submit, VK_NULL_HANDLE));
    ebbline_pool_vulkan_submitted(&stream_, value);
  }

  Words receive(const Block& block) {
    check(vkQueueWaitIdle(queue_));
    const auto* words = static_cast<const std::uint32_t*>(block.address);
    return {words, words + (block.size / 4)};
  }

  void hold() { ++gate_value_; }
  void let_go() {
    const VkSemaphoreSignalInfo signal{
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, .semaphore = gate_, .value = gate_value_};
    check(vkSignalSemaphore(device_, &signal));
  }

 private:
  void create_device() {
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    const VkPhysicalDeviceVulkan12Features features{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .timelineSemaphore = VK_TRUE};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue};
    check(vkCreateDevice(setting_.physical_device, &info, nullptr, &device_));
    setting_.device = device_;
    vkGetDeviceQueue(device_, 0, 0, &queue_);
    const VkCommandPoolCreateInfo commands{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    check(vkCreateCommandPool(device_, &commands, nullptr, &commands_));
  }

  VkSemaphore make_timeline() {
    const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                         .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                     .pNext = &type};
    VkSemaphore semaphore = VK_NULL_HANDLE;
    check(vkCreateSemaphore(device_, &info, nullptr, &semaphore));
    return semaphore;
  }

  VkBuffer bind(const Block& block) {
    const VkBufferCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = block.size,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer& buffer = buffers_.emplace_back();
    check(vkCreateBuffer(device_, &info, nullptr, &buffer));
    check(vkBindBufferMemory(device_, buffer, reinterpret_cast<VkDeviceMemory>(block.memory),
                             block.offset));
    return buffer;
  }

  ebbline_pool_vulkan setting_{.struct_size = sizeof setting_,
                               .get_instance_proc_addr = vkGetInstanceProcAddr};
  VkDevice device_ = nullptr;
  VkQueue queue_ = nullptr;
  VkCommandPool commands_ = VK_NULL_HANDLE;
  ebbline_pool_vulkan_stream stream_{};
  VkSemaphore gate_ = VK_NULL_HANDLE;
  std::uint64_t gate_value_ = 0;
  std::vector<VkBuffer> buffers_;
};

}  // namespace

int main(int count, char** arguments) { return run<Device>(count, arguments); }
