#include "wire/ring.h"

#include <gtest/gtest.h>

#include <memory>
#include <thread>
#include <vector>

namespace ebbline::wire {
namespace {

TEST(Ring, KeepsEachWritersOrderAcrossWraps) {
  constexpr std::uint32_t kWriters = 3;
  constexpr std::uint64_t kRecords = 200'000;
  const auto ring = std::make_unique<Ring>();
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (std::uint32_t writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&, writer] {
      for (std::uint64_t number = 0; number < kRecords; ++number) {
        while (!ring->push(Urgency::kOptional, RecordKind::kMap, writer, bytes_of(number),
                           bytes_of(~number))) {
          std::this_thread::yield();
        }
      }
    });
  }
  std::array<std::uint64_t, kWriters> expected{};
  Ring::Buffer buffer;
  std::uint64_t wrong = 0;
  for (std::uint64_t seen = 0; seen < kWriters * kRecords;) {
    const auto record = ring->pop(buffer);
    if (!record) continue;
    wrong += static_cast<int>(buffer[0] != expected.at(record->tag)++ || buffer[1] != ~buffer[0]);
    ++seen;
  }
  EXPECT_EQ(wrong, 0);
}

TEST(Ring, KeepsRoomForStepsAndThenForReleases) {
  const auto ring = std::make_unique<Ring>();
  while (ring->push(Urgency::kOptional, RecordKind::kMap, 0, bytes_of(0L))) {
  }
  EXPECT_FALSE(ring->has_room(Urgency::kOptional));
  EXPECT_TRUE(ring->has_room(Urgency::kMeasurement));
  while (ring->push(Urgency::kMeasurement, RecordKind::kStep, 0, bytes_of(0L))) {
  }
  EXPECT_FALSE(ring->has_room(Urgency::kMeasurement));
  EXPECT_TRUE(ring->has_room(Urgency::kRelease));
  EXPECT_TRUE(ring->push(Urgency::kRelease, RecordKind::kUnmap, 0, bytes_of(0L)));
}

}  // namespace
}  // namespace ebbline::wire
