#include "report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace ebbline::report {
namespace {

// The first letter and its length, which is 0 where the text is not UTF-8.
std::pair<char32_t, std::size_t> decode(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return {first, 1};
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  if (length < 2 || length > 4 || length > text.size()) return {};
  char32_t letter = first & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((static_cast<unsigned char>(byte) & 0xc0) != 0x80) return {};
    letter = (letter << 6) | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  const bool is_surrogate = letter >= 0xd800 && letter <= 0xdfff;
  if (letter < kLeastOfLength.at(length) || letter > 0x10ffff || is_surrogate) return {};
  return {letter, length};
}

// Control characters, and those that reverse the direction of the text after them.
bool steers(char32_t letter) {
  return letter < 0x20 || (letter >= 0x7f && letter < 0xa0) ||
         (letter >= 0x2028 && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
}

}  // namespace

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
  std::string result;
  while (!text.empty()) {
    const auto [letter, length] = decode(text);
    if (length == 0) {
      result += "\ufffd";
    } else {
      result += steers(letter) ? " " : text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace ebbline::report
