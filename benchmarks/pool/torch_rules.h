// The default rules of PyTorch's caching allocator, on a device without a limit: best fit among the
// blocks of one stream and one size class, in segments that never grow or join.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace bench {

class TorchRules {
 public:
  std::uint64_t reserved() const { return reserved_; }

  std::uint64_t allocate(std::uint64_t size, std::uint32_t stream, std::uint64_t now) {
    for (; !delayed_.empty() && delayed_.front().first <= now; delayed_.pop_front())
      free(delayed_.front().second);
    size = round_up(size, 512);
    const bool is_small = size <= kMiB;
    const std::uint32_t list = (2 * stream) + (is_small ? 1 : 0);
    auto fit = free_.lower_bound({list, size, 0});
    if (fit == free_.end() || std::get<0>(*fit) != list) {
      const std::uint64_t large = size < 10 * kMiB ? 20 * kMiB : round_up(size, 2 * kMiB);
      const std::uint64_t segment = is_small ? 2 * kMiB : large;
      blocks_[reserved_] = {.size = segment, .list = list, .starts_segment = true};
      fit = free_.emplace(list, segment, reserved_).first;
      reserved_ += segment;
    }
    const std::uint64_t address = std::get<2>(*fit);
    free_.erase(fit);
    Block& block = blocks_[address];
    block.is_free = false;
    if (const std::uint64_t rest = block.size - size; is_small ? rest >= 512 : rest > kMiB) {
      block.size = size;
      blocks_[address + size] = {.size = rest, .list = list};
      free_.emplace(list, rest, address + size);
    }
    return address;
  }

  void free(std::uint64_t address) {
    auto block = blocks_.find(address);
    if (const auto next = std::next(block);
        next != blocks_.end() && next->second.is_free && !next->second.starts_segment) {
      free_.erase(key(*next));
      block->second.size += next->second.size;
      blocks_.erase(next);
    }
    if (!block->second.starts_segment && std::prev(block)->second.is_free) {
      const auto previous = std::prev(block);
      free_.erase(key(*previous));
      previous->second.size += block->second.size;
      blocks_.erase(std::exchange(block, previous));
    }
    block->second.is_free = true;
    free_.insert(key(*block));
  }

  // For a block that another stream has used.
  void free_at(std::uint64_t address, std::uint64_t time) { delayed_.emplace_back(time, address); }

 private:
  static constexpr std::uint64_t kMiB = 1 << 20;
  struct Block {
    std::uint64_t size = 0;
    std::uint32_t list = 0;
    bool starts_segment = false;
    bool is_free = true;
  };
  using Key = std::tuple<std::uint32_t, std::uint64_t, std::uint64_t>;

  static std::uint64_t round_up(std::uint64_t size, std::uint64_t unit) {
    return (size + unit - 1) / unit * unit;
  }
  static Key key(const std::pair<const std::uint64_t, Block>& entry) {
    return {entry.second.list, entry.second.size, entry.first};
  }

  std::map<std::uint64_t, Block> blocks_;
  std::set<Key> free_;
  std::deque<std::pair<std::uint64_t, std::uint64_t>> delayed_;
  std::uint64_t reserved_ = 0;
};

}  // namespace bench
