#include "pool/scopes.h"

#include <pthread.h>

#include <cinttypes>
#include <new>

#include "pool/error.h"

namespace ebbline::pool {
namespace {

struct Entered {
  std::uint64_t pool_number;
  ebbline_pool_scope scope;
};

// Innermost last. It is not an object with a destructor,
// since a pool may be used by the destructors that run when a thread or the process ends.
thread_local std::vector<Entered>* t_entered = nullptr;

void drop_entered(void* /*unused*/) {
  delete t_entered;
  t_entered = nullptr;
}

std::vector<Entered>& entered() {
  static const pthread_key_t at_thread_end = [] {
    pthread_key_t key{};
    if (pthread_key_create(&key, drop_entered) != 0) throw std::bad_alloc();
    return key;
  }();
  if (t_entered == nullptr) {
    t_entered = new std::vector<Entered>;
    pthread_setspecific(at_thread_end, t_entered);
  }
  return *t_entered;
}

}  // namespace

bool Scopes::is_open(ebbline_pool_scope scope) const {
  const auto index = static_cast<std::uint32_t>(scope);
  return index < scopes_.size() && scopes_[index].generation != 0 &&
         make_handle(index, scopes_[index].generation) == scope;
}

std::uint32_t Scopes::index_of(ebbline_pool_scope scope) const {
  if (!is_open(scope))
    fail(EBBLINE_POOL_NOT_LIVE, "scope %#" PRIx64 " was closed, or is not this pool's", scope);
  return static_cast<std::uint32_t>(scope);
}

std::uint32_t Scopes::current() const {
  if (t_entered == nullptr) return 0;
  // Another thread may have closed some of them.
  for (auto entry = t_entered->rbegin(); entry != t_entered->rend(); ++entry) {
    if (entry->pool_number == pool_number_ && is_open(entry->scope))
      return static_cast<std::uint32_t>(entry->scope);
  }
  return 0;
}

void Scopes::drop_closed_from_thread() const noexcept {
  if (t_entered == nullptr) return;
  std::erase_if(*t_entered, [&](const Entered& entry) {
    return entry.pool_number == pool_number_ && !is_open(entry.scope);
  });
}

ebbline_pool_scope Scopes::open(const char* name, std::uint32_t flags, std::uint32_t generation) {
  if (first_closed_ == 0) {
    scopes_.emplace_back();
    first_closed_ = scopes_.size() - 1;
  }
  Scope& scope = scopes_[first_closed_];
  const ebbline_pool_scope handle = make_handle(first_closed_, generation);
  scope.name = name != nullptr ? name : "";
  if ((flags & EBBLINE_POOL_SCOPE_DETACHED) == 0) {
    drop_closed_from_thread();
    entered().push_back({pool_number_, handle});
    attached_ = true;
  }
  scope.generation = generation;
  scope.is_step = (flags & EBBLINE_POOL_SCOPE_STEP) != 0;
  first_closed_ = scope.next_closed;
  return handle;
}

void Scopes::close(std::uint32_t index) noexcept {
  scopes_[index].generation = 0;
  scopes_[index].next_closed = first_closed_;
  first_closed_ = index;
  drop_closed_from_thread();
}

}  // namespace ebbline::pool
