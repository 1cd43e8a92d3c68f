// What the fuzz targets share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace ebbline::fuzz {

// Gives zeroes once it is used up.
class Input {
 public:
  Input(const std::uint8_t* data, std::size_t size)
      : rest_(reinterpret_cast<const char*>(data), size) {}

  [[nodiscard]] bool is_used_up() const { return rest_.empty(); }

  std::string_view bytes(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::uint8_t byte() { return rest_.empty() ? 0 : static_cast<std::uint8_t>(bytes(1)[0]); }

  // Of any magnitude, and most often small.
  std::int64_t number() {
    const std::uint8_t form = byte();
    std::uint64_t value = 0;
    for (const char part : bytes(std::min(form % 12 / 3 * (form % 4), 8)))
      value = (value << 8) | static_cast<std::uint8_t>(part);
    return static_cast<std::int64_t>(form >= 0xe0 ? ~value : value);
  }

 private:
  std::string_view rest_;
};

[[noreturn]] void fail(const std::string& why);

// Makes a new, empty folder the current one. It is removed when the program ends.
void enter_scratch_folder();

// Diagnoses the file, and writes every kind of report. Throws Error only if it cannot be read.
void report_in_every_way(const std::string& path);

}  // namespace ebbline::fuzz
