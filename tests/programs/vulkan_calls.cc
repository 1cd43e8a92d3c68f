// Usage: vulkan_calls healthy|buffers|images|memory|fences|sets. Makes and destroys each kind of
// object in every step, and forgets one of the named kind. Exits 1 if a layer complains.
#include <ebbline/step.h>
#include <vulkan/vulkan.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

constexpr VkDeviceSize kMiB = 1 << 20;
std::string_view g_leak;
VkDevice g_device;

void check(VkResult result) {
  if (result != VK_SUCCESS) std::exit(2);
}

VkBool32 complain(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                  VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                  const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  std::puts(data->pMessage);
  std::exit(1);
}

VkDeviceMemory allocate(VkDeviceSize size) {
  const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  .allocationSize = size};
  VkDeviceMemory memory = nullptr;
  check(vkAllocateMemory(g_device, &info, nullptr, &memory));  // memory
  return memory;
}

void use_buffer(VkDeviceMemory memory, VkDeviceSize offset) {
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = kMiB,
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
  VkBuffer buffer = nullptr;
  VkMemoryRequirements needs{};
  check(vkCreateBuffer(g_device, &info, nullptr, &buffer));
  vkGetBufferMemoryRequirements(g_device, buffer, &needs);
  check(vkBindBufferMemory(g_device, buffer, memory, offset));  // buffers
  if (g_leak != "buffers") vkDestroyBuffer(g_device, buffer, nullptr);
}

// The memory is freed before the image, which is allowed.
void use_image() {
  const VkImageCreateInfo info{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                               .imageType = VK_IMAGE_TYPE_2D,
                               .format = VK_FORMAT_R8G8B8A8_UNORM,
                               .extent = {1024, 1024, 1},
                               .mipLevels = 1,
                               .arrayLayers = 1,
                               .samples = VK_SAMPLE_COUNT_1_BIT,
                               .usage = VK_IMAGE_USAGE_SAMPLED_BIT};
  VkImage image = nullptr;
  VkMemoryRequirements needs{};
  check(vkCreateImage(g_device, &info, nullptr, &image));
  vkGetImageMemoryRequirements(g_device, image, &needs);
  const VkBindImageMemoryInfo binding{.sType = VK_STRUCTURE_TYPE_BIND_IMAGE_MEMORY_INFO,
                                      .image = image,
                                      .memory = allocate(needs.size)};
  check(vkBindImageMemory2(g_device, 1, &binding));  // images
  if (g_leak == "images") return;
  if (g_leak != "memory") vkFreeMemory(g_device, binding.memory, nullptr);
  vkDestroyImage(g_device, image, nullptr);
}

void use_objects(VkDescriptorPool sets, VkDescriptorSetLayout layout) {
  const VkFenceCreateInfo fence_info{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkFence fence = nullptr;
  check(vkCreateFence(g_device, &fence_info, nullptr, &fence));  // fences
  if (g_leak != "fences") vkDestroyFence(g_device, fence, nullptr);

  const VkDescriptorSetAllocateInfo set_info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = sets,
      .descriptorSetCount = 1,
      .pSetLayouts = &layout};
  VkDescriptorSet set = nullptr;
  check(vkAllocateDescriptorSets(g_device, &set_info, &set));  // sets
  if (g_leak != "sets") check(vkResetDescriptorPool(g_device, sets, 0));

  const VkCommandPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
  VkCommandPool pool = nullptr;
  check(vkCreateCommandPool(g_device, &pool_info, nullptr, &pool));
  std::array<VkCommandBuffer, 3> commands{};
  const VkCommandBufferAllocateInfo commands_info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = pool,
      .commandBufferCount = commands.size()};
  check(vkAllocateCommandBuffers(g_device, &commands_info, commands.data()));
  vkFreeCommandBuffers(g_device, pool, 1, commands.data());
  vkDestroyCommandPool(g_device, pool, nullptr);
}

void run_on(VkPhysicalDevice physical, int steps) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue};
  check(vkCreateDevice(physical, &info, nullptr, &g_device));
  const VkDescriptorPoolSize size{.type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .descriptorCount = 1};
  const VkDescriptorPoolCreateInfo sets_info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 100,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &size};
  const VkDescriptorSetLayoutCreateInfo layout_info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO};
  VkDescriptorPool sets = nullptr;
  VkDescriptorSetLayout layout = nullptr;
  check(vkCreateDescriptorPool(g_device, &sets_info, nullptr, &sets));
  check(vkCreateDescriptorSetLayout(g_device, &layout_info, nullptr, &layout));
  VkDeviceMemory block = allocate(64 * kMiB);
  for (int step = 0; step < steps; ++step) {
    use_buffer(block, step * kMiB);
    use_image();
    use_objects(sets, layout);
    ebbline_step();
  }
  vkFreeMemory(g_device, block, nullptr);
  vkDestroyDescriptorSetLayout(g_device, layout, nullptr);
  vkDestroyDescriptorPool(g_device, sets, nullptr);
  vkDestroyDevice(g_device, nullptr);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  g_leak = arguments[1];
  const VkDebugUtilsMessengerCreateInfoEXT listener{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = complain};
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_1};
  const char* extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = &extension};
  // The first instance and device end at once, so that the second pair reuses their state.
  for (const int steps : {0, 60}) {
    VkInstance instance = nullptr;
    VkDebugUtilsMessengerEXT messenger = nullptr;
    check(vkCreateInstance(&info, nullptr, &instance));
    check(reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(vkGetInstanceProcAddr(
        instance, "vkCreateDebugUtilsMessengerEXT"))(instance, &listener, nullptr, &messenger));
    VkPhysicalDevice physical = nullptr;
    std::uint32_t count = 1;
    vkEnumeratePhysicalDevices(instance, &count, &physical);
    run_on(physical, steps);
    reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(vkGetInstanceProcAddr(
        instance, "vkDestroyDebugUtilsMessengerEXT"))(instance, messenger, nullptr);
    vkDestroyInstance(instance, nullptr);
  }
}
