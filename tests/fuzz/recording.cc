// The input is a list of edits to a real recording: to its cells, which reach the analysis, and to
// its bytes. The result is refused or reported.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <vector>

#include "recording/database.h"
#include "support.h"

namespace {

using namespace ebbline;
namespace fs = std::filesystem;

constexpr const char* kPath = "edited.ebb";

std::vector<fs::path> list_fixtures() {
  const std::set<fs::path> paths(fs::directory_iterator(EBBLINE_FIXTURES), {});
  return {paths.begin(), paths.end()};
}

// True for a stretch of the rows that a statement visits.
struct Picker {
  std::int64_t before = 0;
  std::int64_t count = 0;
};

void pick(sqlite3_context* context, int /*count*/, sqlite3_value** /*values*/) {
  auto& picker = *static_cast<Picker*>(sqlite3_user_data(context));
  sqlite3_result_int(context, static_cast<int>(picker.before-- <= 0 && picker.count-- > 0));
}

std::string blob_of(std::string_view bytes) {
  std::string text = "x'";
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<std::uint8_t>(byte));
  return text + "'";
}

std::string new_value(const std::string& column, fuzz::Input& input) {
  switch (input.byte() % 6) {
    case 0: return fmt::format("{} + {}", column, input.number());
    case 1: return fmt::format("{} * {}", column, input.number());
    case 2: return blob_of(input.bytes(input.byte() % 32));
    case 3: return fmt::format("{} || {}", column, blob_of(input.bytes(input.byte() % 16)));
    default: return std::to_string(input.number());
  }
}

void edit_cells(fuzz::Input& input) {
  recording::Database database(kPath);
  database.execute_script("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
  std::vector<std::pair<std::string, std::string>> columns;
  database.for_each_row(
      "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c",
      [&](const recording::Row& row) { columns.emplace_back(row.text(0), row.text(1)); });
  Picker picker;
  sqlite3_create_function(database.handle(), "pick", -1, SQLITE_UTF8, &picker, pick, nullptr,
                          nullptr);
  for (int edits = 1 + (input.byte() % 12); edits > 0 && !input.is_used_up(); --edits) {
    const auto& [table, column] = columns[input.byte() % columns.size()];
    const std::uint8_t rows = input.byte();
    picker = {.before = rows % 2 == 0 ? 0 : input.byte(), .count = rows % 4 < 2 ? 1 : INT32_MAX};
    const std::string edit = rows >= 0xe0 ? "DELETE FROM " + table
                                          : fmt::format("UPDATE OR IGNORE {} SET {} = {}", table,
                                                        column, new_value(column, input));
    sqlite3_exec(database.handle(), fmt::format("{} WHERE pick({})", edit, column).c_str(), nullptr,
                 nullptr, nullptr);
  }
}

void edit_bytes(fuzz::Input& input) {
  const std::uintmax_t pages = fs::file_size(kPath) / 4096;
  std::fstream file(kPath, std::ios::in | std::ios::out | std::ios::binary);
  while (!input.is_used_up()) {
    const std::uintmax_t page = input.byte() % pages;
    file.seekp(static_cast<std::streamoff>((page * 4096) +
                                           (static_cast<std::uint64_t>(input.number()) % 4096)));
    file << input.bytes(1 + (input.byte() % 4));
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::vector<fs::path> kFixtures = list_fixtures();
  fuzz::enter_scratch_folder();
  fuzz::Input input(data, size);
  const std::uint8_t choice = input.byte();
  fs::remove(kPath);
  fs::copy_file(kFixtures[choice % kFixtures.size()], kPath);
  fs::permissions(kPath, fs::perms::owner_all);
  choice < 0xd0 ? edit_cells(input) : edit_bytes(input);
  try {
    fuzz::report_in_every_way(kPath);
  } catch (const Error& error) {
    if (std::strstr(error.what(), kPath) == nullptr) fuzz::fail(error.what());
  }
  return 0;
}
