// A device that is only addresses and a clock, so that a trace of any size can be replayed.
#pragma once

#include <ebbline/pool_backend.h>

#include <algorithm>
#include <cstdint>

namespace bench {

struct PaperDevice {
  // How many of a trace's events a stream runs behind the host.
  static constexpr std::uint64_t kLag = 200;

  std::uint64_t now = 0;
  std::uint64_t next_address = std::uint64_t{1} << 40;
  std::uint64_t memory_calls = 0;
  std::uint64_t fence_calls = 0;

  static PaperDevice& of(void* context) { return *static_cast<PaperDevice*>(context); }

  ebbline_pool_backend backend(bool has_virtual_memory) {
    const auto count = [](void* context, ebbline_pool_segment, std::uint64_t, std::uint64_t) {
      ++of(context).memory_calls;
      return EBBLINE_POOL_OK;
    };
    return {.struct_size = sizeof(ebbline_pool_backend),
            .context = this,
            .alignment = 512,
            .acquire =
                [](void* context, std::uint64_t size, ebbline_pool_segment* segment) {
                  ++of(context).memory_calls;
                  segment->address = reinterpret_cast<void*>(of(context).next_address);
                  of(context).next_address += size;
                  return EBBLINE_POOL_OK;
                },
            .release = [](void* context, ebbline_pool_segment,
                          std::uint64_t) { ++of(context).memory_calls; },
            .map = has_virtual_memory ? +count : nullptr,
            .unmap = has_virtual_memory ? +count : nullptr,
            .record_fence =
                [](void* context, void*, void** fence) {
                  ++of(context).fence_calls;
                  *fence = reinterpret_cast<void*>(of(context).now + kLag);
                  return EBBLINE_POOL_OK;
                },
            .query_fence =
                [](void* context, void* fence, int* done) {
                  ++of(context).fence_calls;
                  *done = of(context).now >= reinterpret_cast<std::uint64_t>(fence);
                  return EBBLINE_POOL_OK;
                },
            .wait_fence =
                [](void* context, void* fence) {
                  ++of(context).fence_calls;
                  of(context).now =
                      std::max(of(context).now, reinterpret_cast<std::uint64_t>(fence));
                  return EBBLINE_POOL_OK;
                },
            .drop_fence = [](void* context, void*) { ++of(context).fence_calls; }};
  }
};

}  // namespace bench
