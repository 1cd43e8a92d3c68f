#include "report/page.h"

#include <fmt/format.h>

#include <algorithm>

namespace ebbline::report {

std::string Page::paint(const char* code, std::string_view words) const {
  return colour_ && !words.empty() ? fmt::format("\033[{}m{}\033[0m", code, words)
                                   : std::string(words);
}

void Page::row(std::string_view label, const std::string& content) {
  text += fmt::format("  {} {}\n", paint(kDim, fmt::format("{:<10}", label)), content);
}

std::string place_of(const model::Frame& frame) {
  const std::string_view library = model::base_name(frame.library);
  if (frame.file.empty() && frame.function.empty()) {
    return library.empty() ? "generated code" : fmt::format("unnamed code in {}", library);
  }
  if (frame.file.empty()) {
    return library.empty() ? frame.function : fmt::format("{} in {}", frame.function, library);
  }
  return fmt::format("{}{}{}", model::base_name(frame.file),
                     frame.line > 0 ? fmt::format(":{}", frame.line) : "",
                     frame.function.empty() ? "" : " in " + frame.function);
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; }, ' ');
  return result;
}

}  // namespace ebbline::report
