// Text for a terminal, and the pieces that all its parts use.
#pragma once

#include <string>
#include <string_view>

#include "model/frame.h"

namespace ebbline::report {

inline constexpr const char* kBold = "1";
inline constexpr const char* kDim = "2";
inline constexpr const char* kRed = "1;31";
inline constexpr const char* kGreen = "1;32";
inline constexpr const char* kYellow = "1;33";
inline constexpr const char* kBlue = "34";
inline constexpr const char* kCyan = "36";

class Page {
 public:
  explicit Page(bool colour) : colour_(colour) {}

  [[nodiscard]] std::string paint(const char* code, std::string_view words) const;
  void row(std::string_view label, const std::string& content);

  std::string text;

 private:
  bool colour_;
};

// "train.py:41 in validate"
std::string place_of(const model::Frame& frame);

// Names and source lines come from the job, and must not be able to steer a terminal. The result
// is valid UTF-8.
std::string printable(std::string_view text);

}  // namespace ebbline::report
