#include "collector/job/new_recording.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "collector/descriptor.h"
#include "model/error.h"
#include "recording/reader.h"

namespace ebbline::collector {
namespace {

// Returns false if another process made the file first.
bool create(const std::string& path, bool overwrite) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode))
      throw Error("cannot write " + path + ": it is not a regular file");
    if (!overwrite) return false;
    unlink(path.c_str());
  }
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno != EEXIST) throw_system_error("cannot write " + path);
  return static_cast<bool>(file);
}

[[noreturn]] void refuse(const std::string& path) {
  throw Error(path + " exists; choose another name with -o, or pass --force");
}

// An empty or unreadable file may be one that another rank has only just begun.
bool may_be_anothers(const std::string& path, const model::Rank& rank) {
  try {
    return recording::read_only_run(path).rank.value_or(rank).number != rank.number;
  } catch (const Error&) {
    return true;
  }
}

std::string create_for(const model::Rank& rank, const std::filesystem::path& path, bool overwrite) {
  std::filesystem::path own = path;
  own.replace_extension(fmt::format("rank{}{}", rank.number, path.extension().string()));
  // Ranks take turns, so that none replaces what another has just made.
  const Descriptor folder = open_to_read(path.has_parent_path() ? path.parent_path() : ".");
  for (int tries = 0; tries < 2000; ++tries) {
    if (flock(folder.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    usleep(1000);
  }
  if (access(own.c_str(), F_OK) != 0) {
    if (create(path, false)) return path;
    if (!may_be_anothers(path, rank)) {
      if (!overwrite) refuse(path);
      if (create(path, true)) return path;
    }
  }
  if (!create(own, overwrite)) refuse(own);
  return own;
}

}  // namespace

NewRecording::NewRecording(const std::string& path, bool overwrite,
                           const std::optional<model::Rank>& rank)
    : path_(rank ? create_for(*rank, path, overwrite) : path) {
  if (!rank && !create(path, overwrite)) refuse(path);
}

NewRecording::~NewRecording() {
  if (!kept_) unlink(path_.c_str());
}

}  // namespace ebbline::collector
