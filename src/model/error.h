// A failure whose message is fit to show to the user as one line.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace ebbline {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void throw_system_error(const std::string& what, int code = errno) {
  throw Error(what + ": " + std::generic_category().message(code));
}

}  // namespace ebbline
