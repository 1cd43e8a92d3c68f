#include "recording/inspection.h"

#include <filesystem>
#include <fstream>

namespace ebbline::recording {
namespace {

namespace fs = std::filesystem;

std::string bytes_at(const fs::path& path, std::streamoff offset, std::size_t size) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(offset, offset < 0 ? std::ios::end : std::ios::beg);
  std::string bytes(size, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(size));
  return bytes;
}

}  // namespace

// The layouts are those of https://www.sqlite.org/fileformat2.html.
void inspect_files(const std::string& path) {
  constexpr std::string_view kJournalMagic = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7";
  std::error_code error;
  const std::string real = fs::canonical(path, error);
  const std::string header = bytes_at(real, 0, 20);
  const bool says_wal = header.starts_with("SQLite format 3") && header[19] == 2;
  // SQLite would let a log replace the pages of any file, and ebbline writes none.
  const bool has_log = fs::exists(fs::symlink_status(real + "-wal", error));
  if (has_log && !(says_wal && fs::is_regular_file(fs::symlink_status(real + "-wal", error))))
    throw Error(real + "-wal is no part of a recording; move it away");

  // Opening a pipe would wait for ever. A journal that ends in the magic names a further file,
  // which SQLite reads and then deletes.
  const std::string journal = real + "-journal";
  const fs::file_status status = fs::symlink_status(journal, error);
  if (fs::exists(status) &&
      (!fs::is_regular_file(status) || bytes_at(journal, -8, 8) == kJournalMagic)) {
    throw Error(journal + " is not the journal of a recording; move it away");
  }
}

void inspect_schema(Database& database) {
  if (database.number("SELECT count(*) FROM sqlite_master WHERE type = 'view'") > 0)
    throw Error("it has a view in place of a table");
  // The text is what SQLite goes by. Ours has none of these words.
  if (database.number(
          "SELECT count(*) FROM sqlite_master WHERE sql LIKE '%virtual%' OR sql LIKE '%view%' OR "
          "sql LIKE '%default%' OR upper(sql) GLOB '*[^A-Z_]AS[^A-Z_]*'") > 0) {
    throw Error("it has a table that computes its values");
  }
}

}  // namespace ebbline::recording
