#include "pool/registration.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "ebbline/note.h"

namespace ebbline::pool {
namespace {

struct Registry {
  Lock lock;
  std::vector<Registration*> pools;
  std::uint64_t created = 0;
};

// Never destroyed, since a pool may end after the library's globals.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

Registration::Registration(Lock& lock, const char* name, std::string memory)
    : lock_(lock), memory_(std::move(memory)) {
  static const int refused =
      pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
  if (refused != 0) throw std::bad_alloc();

  const std::string wanted = name != nullptr && *name != '\0' ? name : "ebbline pool";
  const auto is_namesake = [&](const Registration* other) {
    return other->name_ == name_ && other->memory_ == memory_;
  };
  const std::scoped_lock guard(registry().lock);
  // `ebbline run` would take two pools of one name for one.
  name_ = wanted;
  for (int suffix = 2; std::ranges::any_of(registry().pools, is_namesake); ++suffix)
    name_ = wanted + " " + std::to_string(suffix);
  number_ = ++registry().created;
  note_ = ebbline_note_pool(name_.c_str(), memory_.c_str());
  registry().pools.push_back(this);
}

Registration::~Registration() {
  const std::scoped_lock guard(registry().lock);
  std::erase(registry().pools, this);
}

void Registration::before_fork() {
  registry().lock.lock();
  for (Registration* pool : registry().pools) pool->lock_.lock();
}

void Registration::after_fork(bool is_child) {
  for (Registration* pool : registry().pools) {
    // That number is on the parent's books.
    if (is_child) pool->note_ = 0;
    pool->lock_.unlock();
  }
  registry().lock.unlock();
}

}  // namespace ebbline::pool
