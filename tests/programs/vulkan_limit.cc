// Takes 16 MiB at a time until it is refused. Prints the MiB that it got, the error, and the
// budget that it is then told, starting from 1 GiB where the driver gives none.
#include <vulkan/vulkan.h>

#include <cstdint>
#include <cstdio>

int main() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo instance_info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  VkPhysicalDevice physical = nullptr;
  VkDevice device = nullptr;
  std::uint32_t count = 1;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo device_info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue};
  if (vkCreateInstance(&instance_info, nullptr, &instance) != VK_SUCCESS) return 1;
  vkEnumeratePhysicalDevices(instance, &count, &physical);
  if (vkCreateDevice(physical, &device_info, nullptr, &device) != VK_SUCCESS) return 1;

  const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  .allocationSize = 16 << 20};
  VkDeviceMemory memory = nullptr;
  VkResult result = VK_SUCCESS;
  int taken = 0;
  while (taken < 1024 && (result = vkAllocateMemory(device, &info, nullptr, &memory)) == VK_SUCCESS)
    taken += 16;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT,
      .heapBudget = {1 << 30}};
  VkPhysicalDeviceMemoryProperties2 properties{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
  vkGetPhysicalDeviceMemoryProperties2(physical, &properties);
  std::printf("%d %d %lu\n", taken, result, (budget.heapBudget[0] - budget.heapUsage[0]) >> 20);
}
