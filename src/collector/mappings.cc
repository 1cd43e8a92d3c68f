#include "collector/mappings.h"

#include <algorithm>

namespace ebbline::collector {

void Mappings::add(std::uint64_t start, std::uint64_t size, Sample sample) {
  if (start + size <= start) return;
  remove(start, size);
  by_start_[start] = {.end = start + size, .sample = sample};
  account(sample, static_cast<std::int64_t>(size));
}

bool Mappings::remove(std::uint64_t start, std::uint64_t size) {
  const std::uint64_t end = start + size;
  if (end <= start) return false;
  auto next = by_start_.upper_bound(start);
  if (next != by_start_.begin() && std::prev(next)->second.end > start) --next;
  bool found = false;
  while (next != by_start_.end() && next->first < end) {
    const auto [first, interval] = *next;
    next = by_start_.erase(next);
    account(interval.sample,
            -static_cast<std::int64_t>(std::min(interval.end, end) - std::max(first, start)));
    if (first < start) by_start_[first] = {.end = start, .sample = interval.sample};
    if (interval.end > end) by_start_[end] = interval;
    found = true;
  }
  return found;
}

void Mappings::account(const Sample& sample, std::int64_t bytes) {
  bytes_ += bytes;
  if (sample.site) site_changed_(*sample.site, bytes * sample.weight);
}

}  // namespace ebbline::collector
