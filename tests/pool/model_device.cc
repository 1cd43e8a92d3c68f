#include "model_device.h"

#include <algorithm>
#include <utility>

namespace ebbline::test {

ModelDevice::~ModelDevice() {
  EXPECT_TRUE(segments_.empty());
  EXPECT_EQ(fences_, 0U);
  EXPECT_TRUE(pages_.empty());
}

template <auto Method, typename... Arguments>
ebbline_pool_status ModelDevice::call(void* context, Arguments... arguments) {
  auto& device = *static_cast<ModelDevice*>(context);
  const std::scoped_lock lock(device.mutex_);
  if (++device.calls_ == device.setting_.failing_call) return device.setting_.failure;
  return (device.*Method)(arguments...);
}

Pool ModelDevice::make_pool(Pool::Options options) {
  ebbline_pool_backend backend{
      .struct_size = sizeof backend,
      .context = this,
      .alignment = 64,
      .page_size = kPage,
      .acquire = call<&ModelDevice::acquire>,
      .release =
          [](void* context, ebbline_pool_segment segment, std::uint64_t size) {
            static_cast<ModelDevice*>(context)->release(segment, size);
          },
      .capacity = call<&ModelDevice::capacity>,
      .record_fence = call<&ModelDevice::record_fence>,
      .query_fence = call<&ModelDevice::query_fence>,
      .wait_fence = call<&ModelDevice::wait_fence>,
      .drop_fence =
          [](void* context, void* fence) {
            auto& device = *static_cast<ModelDevice*>(context);
            const std::scoped_lock lock(device.mutex_);
            --device.fences_;
            delete static_cast<Fence*>(fence);
          }};
  if (setting_.is_paged) {
    backend.map = call<&ModelDevice::map>;
    backend.unmap = call<&ModelDevice::unmap>;
  }
  return {std::move(options), ebbline_pool_create_custom, &backend};
}

ebbline_pool_status ModelDevice::acquire(std::uint64_t size, ebbline_pool_segment* segment) {
  segment->address = reinterpret_cast<void*>(next_address_);
  segments_[next_address_] = size;
  if (!setting_.is_paged && map(*segment, 0, size) != EBBLINE_POOL_OK) {
    segments_.erase(next_address_);
    return EBBLINE_POOL_OUT_OF_MEMORY;
  }
  // With no gap, so that joining blocks across segments would show.
  next_address_ += size;
  return EBBLINE_POOL_OK;
}

void ModelDevice::release(ebbline_pool_segment segment, std::uint64_t size) {
  const std::scoped_lock lock(mutex_);
  const auto base = reinterpret_cast<std::uint64_t>(segment.address);
  if (!setting_.is_paged) unmap(segment, 0, size);
  // Only an unmap that was made to fail can leave pages behind.
  if (has_failed()) pages_.erase(pages_.lower_bound(base), pages_.lower_bound(base + size));
  EXPECT_EQ(segments_[base], size);
  segments_.erase(base);
}

ebbline_pool_status ModelDevice::map(ebbline_pool_segment segment, std::uint64_t offset,
                                     std::uint64_t size) {
  const auto base = reinterpret_cast<std::uint64_t>(segment.address);
  EXPECT_TRUE(size != 0 && (offset | size) % kPage == 0 && offset + size <= segments_.at(base));
  if (taken() + outside_ + size > setting_.capacity) return EBBLINE_POOL_OUT_OF_MEMORY;
  for (std::uint64_t at = 0; at < size; at += kPage)
    EXPECT_TRUE(pages_.insert(base + offset + at).second) << "a page is mapped twice";
  EXPECT_LE(taken(), setting_.most_allowed);
  return EBBLINE_POOL_OK;
}

ebbline_pool_status ModelDevice::unmap(ebbline_pool_segment segment, std::uint64_t offset,
                                       std::uint64_t size) {
  const std::uint64_t first = reinterpret_cast<std::uint64_t>(segment.address) + offset;
  for (const Work& work : unfinished_)
    EXPECT_TRUE(work.end <= first || first + size <= work.first) << "memory in use was released";
  for (std::uint64_t at = 0; at < size; at += kPage) EXPECT_EQ(pages_.erase(first + at), 1U);
  return EBBLINE_POOL_OK;
}

ebbline_pool_status ModelDevice::capacity(std::uint64_t* total, std::uint64_t* available) {
  *total = setting_.capacity;
  *available = setting_.capacity - taken() - outside_;
  return EBBLINE_POOL_OK;
}

ebbline_pool_status ModelDevice::record_fence(void* stream, void** fence) {
  EXPECT_FALSE(destroyed_.contains(stream)) << "a fence on a destroyed stream";
  *fence = new Fence{stream, time_};
  ++fences_;
  return EBBLINE_POOL_OK;
}

ebbline_pool_status ModelDevice::query_fence(void* fence, int* done) {
  const Fence& point = *static_cast<Fence*>(fence);
  EXPECT_FALSE(destroyed_.contains(point.stream)) << "a fence outlived its stream";
  *done = std::ranges::none_of(unfinished_, [&](const Work& work) {
    return work.stream == point.stream && work.time <= point.time;
  });
  return EBBLINE_POOL_OK;
}

ebbline_pool_status ModelDevice::wait_fence(void* fence) {
  const Fence& point = *static_cast<Fence*>(fence);
  EXPECT_FALSE(destroyed_.contains(point.stream)) << "a fence outlived its stream";
  ++waits_;
  finish_until(point.stream, point.time);
  return EBBLINE_POOL_OK;
}

void ModelDevice::launch(void* stream, const Pool::Block& block) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t end = start(block) + block.size;
  for (std::uint64_t page = start(block) / kPage * kPage; page < end; page += kPage)
    EXPECT_TRUE(pages_.contains(page)) << "a block has no memory behind it";
  const auto [base, size] = *std::prev(segments_.upper_bound(start(block)));
  EXPECT_TRUE(start(block) - base == block.offset && end <= base + size);
  unfinished_.push_back({start(block), end, stream, ++time_});
}

void ModelDevice::expect_safe_for(void* stream, const Pool::Block& block) {
  const std::scoped_lock lock(mutex_);
  for (const Work& work : unfinished_) {
    EXPECT_TRUE(work.stream == stream || work.end <= start(block) ||
                start(block) + block.size <= work.first)
        << "a block was reused while another stream had work on it";
  }
}

void ModelDevice::finish_until(void* stream, std::uint64_t time) {
  std::erase_if(unfinished_,
                [&](const Work& work) { return work.stream == stream && work.time <= time; });
}

void ModelDevice::finish(void* stream) {
  const std::scoped_lock lock(mutex_);
  finish_until(stream, time_);
}

void ModelDevice::finish_all() {
  const std::scoped_lock lock(mutex_);
  unfinished_.clear();
}

void ModelDevice::destroy(void* stream) {
  const std::scoped_lock lock(mutex_);
  destroyed_.insert(stream);
}

bool ModelDevice::take_outside(std::uint64_t size) {
  const std::scoped_lock lock(mutex_);
  const bool fits = taken() + outside_ + size <= setting_.capacity;
  if (fits) outside_ += size;
  return fits;
}

std::uint64_t ModelDevice::taken() {
  const std::scoped_lock lock(mutex_);
  return pages_.size() * kPage;
}

}  // namespace ebbline::test
