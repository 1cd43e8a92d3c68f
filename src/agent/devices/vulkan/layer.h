// The Vulkan layer's state for each device, and how a hook reaches the layer beneath it.
#pragma once

#include <vulkan/vulkan.h>

#include <array>
#include <atomic>
#include <cstddef>

#include "agent/devices/ledger.h"
#include "agent/support.h"

namespace ebbline::agent::vulkan {

inline constexpr const char* kPoolName = "Vulkan memory";
inline constexpr std::size_t kMostHooks = 64;
inline constexpr std::size_t kMostObjectKinds = 16;

struct DeviceState {
  PFN_vkGetDeviceProcAddr find_next;
  std::array<PFN_vkVoidFunction, kMostHooks> next;
  PFN_vkGetBufferMemoryRequirements buffer_requirements;
  PFN_vkGetImageMemoryRequirements image_requirements;
  wire::Device device;
  VkPhysicalDeviceMemoryProperties memory;
  std::array<CachedAccount, 2> pools;  // for heaps on the host, and on the device
  std::array<CachedAccount, kMostObjectKinds> objects;
};

// `handle` is a device, or a queue or command buffer of one.
DeviceState& state_of(const void* handle);

inline std::uint64_t scope_of(const DeviceState& state) { return address_of(&state); }

// Handles are unique only within one device and type.
template <typename Handle>
Key key_in(const DeviceState& state, VkObjectType type, Handle handle) {
  return key_of(mix(scope_of(state), type), address_of(handle));
}

// Returns the hook's position in DeviceState::next.
std::size_t add_hook(const char* name, PFN_vkVoidFunction hook);

template <auto kHook>
inline constinit std::size_t g_position = 0;

template <auto kHook>
void intercept(const char* name) {
  g_position<kHook> = add_hook(name, reinterpret_cast<PFN_vkVoidFunction>(kHook));
}

template <auto kHook>
decltype(kHook) next(const DeviceState& state) {
  return reinterpret_cast<decltype(kHook)>(state.next[g_position<kHook>]);
}

void intercept_memory();
void intercept_objects();

// Takes a buffer or an image that is about to be destroyed off its memory.
void unbind(const DeviceState& state, const void* resource, VkObjectType type);

}  // namespace ebbline::agent::vulkan
