// A pool's place among those of the process: a number, a name of its own, and safety in a fork.
#pragma once

#include <cstdint>
#include <string>

#include "pool/lock.h"

namespace ebbline::pool {

class Registration {
 public:
  // A fork holds `lock`, so that the child does not get a pool in the middle of a change.
  Registration(Lock& lock, const char* name, std::string memory);
  Registration(const Registration&) = delete;
  ~Registration();

  std::uint64_t number() const { return number_; }
  const std::string& name() const { return name_; }
  // For <ebbline/note.h>. It is 0 unless `ebbline run` watches. Read it under the lock.
  int note() const { return note_; }

 private:
  static void before_fork();
  static void after_fork(bool is_child);

  Lock& lock_;
  std::string memory_;
  std::string name_;
  std::uint64_t number_ = 0;
  int note_ = 0;
};

}  // namespace ebbline::pool
