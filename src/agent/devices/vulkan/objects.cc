// Counts Vulkan's objects, which take host memory in the driver and have limits of their own.
#include <algorithm>
#include <span>
#include <utility>

#include "agent/devices/vulkan/layer.h"
#include "agent/session.h"

namespace ebbline::agent::vulkan {
namespace {

struct Kind {
  VkObjectType type;
  const char* name;
  const char* create;  // null where the function has a form of its own
  const char* destroy;
};

#define EBBLINE_PLAIN_KIND(type, name) \
  Kind { VK_OBJECT_TYPE_##type, "Vk" #name, "vkCreate" #name, "vkDestroy" #name }
constexpr std::array kKinds = {
    EBBLINE_PLAIN_KIND(BUFFER, Buffer),
    EBBLINE_PLAIN_KIND(BUFFER_VIEW, BufferView),
    EBBLINE_PLAIN_KIND(IMAGE, Image),
    EBBLINE_PLAIN_KIND(IMAGE_VIEW, ImageView),
    EBBLINE_PLAIN_KIND(SAMPLER, Sampler),
    EBBLINE_PLAIN_KIND(SHADER_MODULE, ShaderModule),
    EBBLINE_PLAIN_KIND(FENCE, Fence),
    EBBLINE_PLAIN_KIND(SEMAPHORE, Semaphore),
    EBBLINE_PLAIN_KIND(EVENT, Event),
    EBBLINE_PLAIN_KIND(QUERY_POOL, QueryPool),
    EBBLINE_PLAIN_KIND(COMMAND_POOL, CommandPool),
    EBBLINE_PLAIN_KIND(DESCRIPTOR_POOL, DescriptorPool),
    Kind{VK_OBJECT_TYPE_PIPELINE, "VkPipeline", nullptr, "vkDestroyPipeline"},
    Kind{VK_OBJECT_TYPE_COMMAND_BUFFER, "VkCommandBuffer", nullptr, nullptr},
    Kind{VK_OBJECT_TYPE_DESCRIPTOR_SET, "VkDescriptorSet", nullptr, nullptr}};
static_assert(kKinds.size() <= kMostObjectKinds);

using Object = void*;

void count(DeviceState& state, VkObjectType type, std::span<const Object> objects, Key pool = 0) {
  if (!watching()) return;
  const auto* kind = std::ranges::find(kKinds, type, &Kind::type);
  const Account account = state.objects[kind - kKinds.begin()].get(
      [&] { return open_account(state.device, wire::Role::kObjects, kind->name); });
  for (const Object object : objects) {
    if (object == nullptr) continue;
    charge(
        key_in(state, type, object),
        {.size = 1, .tally = wire::used_class(account), .scope = scope_of(state), .parent = pool});
    if (Holding* owner = find_holding(pool)) add_shares(*owner, 1);
  }
}

// Searching for a pool's contents is slow, so each pool knows how many it has.
void empty_pool(Key key) {
  Holding* pool = find_holding(key);
  if (pool == nullptr || pool->shares == 0) return;
  add_shares(*pool, -pool->shares);
  release_children(key);
}

void discount(const DeviceState& state, VkObjectType type, std::span<const Object> objects) {
  if (!watching()) return;
  for (const Object object : objects) {
    if (type == VK_OBJECT_TYPE_BUFFER || type == VK_OBJECT_TYPE_IMAGE) unbind(state, object, type);
    empty_pool(key_in(state, type, object));
    const auto holding = release(key_in(state, type, object));
    if (Holding* pool = holding ? find_holding(holding->parent) : nullptr) add_shares(*pool, -1);
  }
}

template <VkObjectType kType>
VkResult create(VkDevice device, const void* info, const void* allocator, Object* object) {
  DeviceState& state = state_of(device);
  const VkResult result = next<create<kType>>(state)(device, info, allocator, object);
  if (result == VK_SUCCESS) count(state, kType, {object, 1});
  return result;
}

template <VkObjectType kType>
void destroy(VkDevice device, Object object, const void* allocator) {
  const DeviceState& state = state_of(device);
  discount(state, kType, {&object, 1});
  next<destroy<kType>>(state)(device, object, allocator);
}

// Some may be made though the call fails. The others are null.
template <typename Info>
VkResult create_pipelines(VkDevice device, VkPipelineCache cache, std::uint32_t number,
                          const Info* infos, const void* allocator, Object* pipelines) {
  DeviceState& state = state_of(device);
  const VkResult result =
      next<create_pipelines<Info>>(state)(device, cache, number, infos, allocator, pipelines);
  count(state, VK_OBJECT_TYPE_PIPELINE, {pipelines, number});
  return result;
}

VkResult allocate_command_buffers(VkDevice device, const VkCommandBufferAllocateInfo* info,
                                  Object* buffers) {
  DeviceState& state = state_of(device);
  const VkResult result = next<allocate_command_buffers>(state)(device, info, buffers);
  if (result != VK_SUCCESS) return result;
  count(state, VK_OBJECT_TYPE_COMMAND_BUFFER, {buffers, info->commandBufferCount},
        key_in(state, VK_OBJECT_TYPE_COMMAND_POOL, info->commandPool));
  return result;
}

void free_command_buffers(VkDevice device, Object pool, std::uint32_t number,
                          const Object* buffers) {
  const DeviceState& state = state_of(device);
  discount(state, VK_OBJECT_TYPE_COMMAND_BUFFER, {buffers, number});
  next<free_command_buffers>(state)(device, pool, number, buffers);
}

VkResult allocate_descriptor_sets(VkDevice device, const VkDescriptorSetAllocateInfo* info,
                                  Object* sets) {
  DeviceState& state = state_of(device);
  const VkResult result = next<allocate_descriptor_sets>(state)(device, info, sets);
  if (result != VK_SUCCESS) return result;
  count(state, VK_OBJECT_TYPE_DESCRIPTOR_SET, {sets, info->descriptorSetCount},
        key_in(state, VK_OBJECT_TYPE_DESCRIPTOR_POOL, info->descriptorPool));
  return result;
}

VkResult free_descriptor_sets(VkDevice device, Object pool, std::uint32_t number,
                              const Object* sets) {
  const DeviceState& state = state_of(device);
  discount(state, VK_OBJECT_TYPE_DESCRIPTOR_SET, {sets, number});
  return next<free_descriptor_sets>(state)(device, pool, number, sets);
}

VkResult reset_descriptor_pool(VkDevice device, Object pool, VkDescriptorPoolResetFlags flags) {
  const DeviceState& state = state_of(device);
  if (watching()) empty_pool(key_in(state, VK_OBJECT_TYPE_DESCRIPTOR_POOL, pool));
  return next<reset_descriptor_pool>(state)(device, pool, flags);
}

template <std::size_t kIndex>
void intercept_kind() {
  constexpr Kind kKind = kKinds[kIndex];
  if constexpr (kKind.create != nullptr) intercept<create<kKind.type>>(kKind.create);
  if constexpr (kKind.destroy != nullptr) intercept<destroy<kKind.type>>(kKind.destroy);
  if constexpr (kIndex + 1 < kKinds.size()) intercept_kind<kIndex + 1>();
}

}  // namespace

void intercept_objects() {
  intercept_kind<0>();
  intercept<create_pipelines<VkComputePipelineCreateInfo>>("vkCreateComputePipelines");
  intercept<create_pipelines<VkGraphicsPipelineCreateInfo>>("vkCreateGraphicsPipelines");
  intercept<allocate_command_buffers>("vkAllocateCommandBuffers");
  intercept<free_command_buffers>("vkFreeCommandBuffers");
  intercept<allocate_descriptor_sets>("vkAllocateDescriptorSets");
  intercept<free_descriptor_sets>("vkFreeDescriptorSets");
  intercept<reset_descriptor_pool>("vkResetDescriptorPool");
}

}  // namespace ebbline::agent::vulkan
