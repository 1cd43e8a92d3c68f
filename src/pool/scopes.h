// The open scopes of a pool. Each lists its own blocks, so closing one looks at nothing else.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "ebbline/pool.h"
#include "pool/block.h"

namespace ebbline::pool {

// A handle is an index and a generation. Generations are odd, so no handle is a special value.
class Generations {
 public:
  // Pools start far apart, so that one refuses the handles of another.
  explicit Generations(std::uint64_t pool_number)
      : last_(static_cast<std::uint32_t>(pool_number * 0x9e37'79b9) | 1) {}
  std::uint32_t next() { return last_ += 2; }

 private:
  std::uint32_t last_;
};

constexpr std::uint64_t make_handle(std::uint32_t index, std::uint32_t generation) {
  return (std::uint64_t{generation} << 32) | index;
}

class Scopes {
 public:
  struct Scope {
    std::uint32_t generation = 0;  // 0 once closed
    BlockId first = 0;
    std::uint32_t next_closed = 0;
    bool is_step = false;
    std::string name;
  };

  explicit Scopes(std::uint64_t pool_number) : pool_number_(pool_number) {}

  Scope& operator[](std::uint32_t index) { return scopes_[index]; }

  // The index of the scope that a request names, or 0 for none. Throws if it has ended.
  std::uint32_t resolve(ebbline_pool_scope scope) {
    if (scope > EBBLINE_POOL_NO_SCOPE) return index_of(scope);
    return scope == EBBLINE_POOL_CURRENT_SCOPE && attached_ ? current() : 0;
  }
  bool is_surely_none(ebbline_pool_scope scope) const {
    return scope == (attached_ ? EBBLINE_POOL_NO_SCOPE : std::min(scope, EBBLINE_POOL_NO_SCOPE));
  }
  std::uint32_t index_of(ebbline_pool_scope scope) const;

  ebbline_pool_scope open(const char* name, std::uint32_t flags, std::uint32_t generation);
  // It must be empty by now.
  void close(std::uint32_t index) noexcept;

 private:
  bool is_open(ebbline_pool_scope scope) const;
  std::uint32_t current() const;
  void drop_closed_from_thread() const noexcept;

  std::uint64_t pool_number_;
  std::vector<Scope> scopes_{1};
  std::uint32_t first_closed_ = 0;
  bool attached_ = false;  // whether any thread ever had a current scope
};

}  // namespace ebbline::pool
