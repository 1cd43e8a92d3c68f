#include "agent/runtimes/python/heap_search.h"

#include <algorithm>
#include <bit>

#include "agent/runtimes/python/layout.h"
#include "agent/sampling/live_table.h"
#include "agent/support.h"
#include "wire/clock.h"

namespace ebbline::agent::python {
namespace {

constexpr std::size_t kMostNodes = 2 << 20;
constexpr std::size_t kMostHits = 20'000;
constexpr std::size_t kMostTensors = 20'000;
constexpr std::uintptr_t kLargestScan = 160;
constexpr std::uintptr_t kCollectorHeader = 16;
constexpr std::uintptr_t kArrayBase = 48;  // in NumPy's ndarray, which has no tp_traverse
constexpr std::uint64_t kHasPreheader = (1 << 3) | (1 << 4);
constexpr std::uint64_t kIsString = 1 << 28;
constexpr std::uint64_t kIsDict = 1 << 29;

// An array in memory that no hook counts. It is empty if that cannot be had.
template <typename T>
class Scratch : public std::span<T> {
 public:
  explicit Scratch(std::size_t count) {
    if (void* memory = map_private(count * sizeof(T)))
      std::span<T>::operator=({static_cast<T*>(memory), count});
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (!this->empty()) syscall(SYS_munmap, this->data(), this->size_bytes());
  }
};

std::uintptr_t field(const void* object, std::uintptr_t offset) {
  return load<std::uintptr_t>(address_of(object) + offset);
}
Object* type_of(const Object* object) {
  return reinterpret_cast<Object*>(field(object, kObjectType));
}

class Search {
 public:
  Search(std::span<Object*> tensor_types, Object* array_type, std::size_t blocks,
         std::int64_t deadline_ns)
      : tensor_types_(tensor_types),
        array_type_(array_type),
        deadline_ns_(deadline_ns),
        nodes_(std::clamp<std::size_t>(std::bit_ceil(blocks), 1 << 16, kMostNodes)),
        seen_(2 * nodes_.size()),
        rows_(kMostHits) {}

  void walk(std::span<Object*> roots, std::size_t first_roots) {
    if (nodes_.empty() || seen_.empty() || rows_.empty() || roots.size() > nodes_.size() / 2)
      return;
    for (Object* root : roots) {
      see(address_of(root));
      nodes_[count_++] = {.object = root, .parent = kNone, .position = 0};
    }
    std::size_t next = count_;
    for (std::size_t root = 0; root < roots.size(); ++root) {
      expand(root);
      if (root + 1 != first_roots && root + 1 != roots.size()) continue;
      while (next < count_ && !is_over_) expand(next++);
    }
  }

  // Neither of the two calls here can start a collection, which would run finalizers.
  Object* report(Object* objects) {
    const Scratch<Row> rows(count_ + hits_ + 1);
    std::size_t size = 0;
    for (Node& node : rows.empty() ? std::span<Node>() : nodes_.first(count_)) {
      if (node.position == kNone) continue;
      if (g_api.append(objects, node.object) != 0) return nullptr;
      node.position = static_cast<std::uint32_t>(size);
      rows[size++] = {
          .position = node.position,
          .parent = node.parent == kNone ? -1 : std::int64_t{nodes_[node.parent].position},
          .slot = -1};
    }
    for (Row hit : rows.empty() ? std::span<Row>() : rows_.first(hits_)) {
      hit.position = nodes_[hit.position].position;
      rows[size++] = hit;
    }
    return g_api.new_bytes(reinterpret_cast<const char*>(rows.data()),
                           static_cast<long>(size * sizeof(Row)));
  }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Node {
    Object* object;
    std::uint32_t parent;
    std::uint32_t position;  // kNone unless it is to be reported
  };
  struct Row {
    std::int64_t position;
    std::int64_t parent;
    std::int64_t slot;
    std::int64_t bytes;
  };

  // Returns whether the key is new.
  bool see(std::uintptr_t key) {
    for (std::size_t at = mix(0, key) >> 32;; ++at) {
      std::uintptr_t& place = seen_[at & (seen_.size() - 1)];
      if (place == key) return false;
      if (place != 0) continue;
      place = key;
      return true;
    }
  }

  void keep_path(std::uint32_t index) {
    for (; nodes_[index].position == kNone; index = nodes_[index].parent)
      nodes_[index].position = 0;
  }

  // Records a hit for the node that is about to be added. The first object to find a block owns it.
  bool claim(std::uintptr_t block) {
    const auto sample = hits_ < rows_.size() ? find_sample(block) : std::nullopt;
    if (!sample || !see(block + 1)) return false;
    rows_[hits_++] = {.position = static_cast<std::int64_t>(count_),
                      .slot = sample->slot,
                      .bytes = static_cast<std::int64_t>(sample->weight_bytes)};
    return true;
  }

  // An object owns its own block, and those that its fields point to: items, keys or a buffer.
  bool claim_blocks(Object* object, bool is_container) {
    const Object* type = type_of(object);
    const std::uint64_t flags = field(type, kTypeFlags);
    const std::uintptr_t start = address_of(object);
    bool owns = claim(start - (is_container ? kCollectorHeader : 0) -
                      ((flags & kHasPreheader) != 0 ? 16 : 0));
    if (field(type, kTypeItemSize) != 0 || (flags & kIsString) != 0) return owns;
    const std::uintptr_t end = start + std::min(field(type, kTypeBasicSize), kLargestScan);
    // A few types allocate less than their stated size.
    for (std::uintptr_t at = start + 16; at + 8 <= end && (at % 4096 != 0 || is_readable(at));
         at += 8) {
      owns |= claim(load<std::uintptr_t>(at));
    }
    return owns;
  }

  void meet(Object* object) {
    is_over_ |=
        count_ == nodes_.size() || (++meetings_ % 4096 == 0 && wire::now_ns() > deadline_ns_);
    if (is_over_ || object == nullptr) return;
    const bool is_container = g_api.is_container(object) != 0;
    const bool has_children = is_container || type_of(object) == array_type_;
    if (has_children && !see(address_of(object))) return;
    const bool is_tensor =
        tensors_ < kMostTensors && std::ranges::count(tensor_types_, type_of(object)) > 0;
    const bool is_kept = claim_blocks(object, is_container) || is_tensor;
    if (!has_children && !is_kept) return;
    tensors_ += static_cast<std::size_t>(is_tensor);
    nodes_[count_] = {.object = object, .parent = parent_, .position = kNone};
    if (is_kept) keep_path(static_cast<std::uint32_t>(count_));
    ++count_;
  }

  void expand(std::size_t index) {
    Object* object = nodes_[index].object;
    parent_ = static_cast<std::uint32_t>(index);
    if (type_of(object) == array_type_) meet(reinterpret_cast<Object*>(field(object, kArrayBase)));
    const auto traverse =
        reinterpret_cast<int (*)(Object*, Visit, void*)>(field(type_of(object), kTypeTraverse));
    if (is_over_ || traverse == nullptr || g_api.is_container(object) == 0) return;
    traverse(
        object,
        [](Object* child, void* search) {
          static_cast<Search*>(search)->meet(child);
          return static_cast<int>(static_cast<Search*>(search)->is_over_);
        },
        this);
    // A dict does not visit keys that are all strings.
    Object* key = nullptr;
    const bool is_dict = (field(type_of(object), kTypeFlags) & kIsDict) != 0;
    for (long at = 0; is_dict && !is_over_ && g_api.next_item(object, &at, &key, nullptr) != 0;)
      meet(key);
  }

  std::span<Object*> tensor_types_;
  Object* array_type_;
  std::int64_t deadline_ns_;
  Scratch<Node> nodes_;
  Scratch<std::uintptr_t> seen_;
  Scratch<Row> rows_;
  std::size_t count_ = 0;
  std::size_t hits_ = 0;
  std::size_t tensors_ = 0;
  std::size_t meetings_ = 0;
  std::uint32_t parent_ = kNone;
  bool is_over_ = false;
};

}  // namespace

Object* search_heap(Object* /*module*/, Object* arguments) {
  Object* roots = nullptr;
  Object* objects = nullptr;
  Object* tensor_types = nullptr;
  Object* array_type = nullptr;
  unsigned long first_roots = 0;
  unsigned long blocks = 0;
  double seconds = 0;
  if (g_api.parse(arguments, "OkOOOkd", &roots, &first_roots, &objects, &tensor_types, &array_type,
                  &blocks, &seconds) == 0)
    return nullptr;
  Search search(items_of(tensor_types), array_type, blocks,
                wire::now_ns() + static_cast<std::int64_t>(seconds * wire::kSecond));
  search.walk(items_of(roots), first_roots);
  return search.report(objects);
}

}  // namespace ebbline::agent::python
