// Numbers distinct values in the order in which they are first seen.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace ebbline::report {

template <typename T>
class Catalogue {
 public:
  // From 0.
  std::size_t number_of(const T& value) {
    const auto [entry, is_new] = numbers_.try_emplace(value, values_.size());
    if (is_new) values_.push_back(&entry->first);
    return entry->second;
  }
  [[nodiscard]] const std::vector<const T*>& values() const { return values_; }

 private:
  std::map<T, std::size_t> numbers_;
  std::vector<const T*> values_;
};

}  // namespace ebbline::report
