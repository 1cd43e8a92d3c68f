#include "cli/exports.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "collector/descriptor.h"
#include "model/error.h"
#include "report/html.h"
#include "report/pprof.h"

namespace ebbline::cli {
namespace {

namespace fs = std::filesystem;

// A link stays a link, and its target is replaced.
fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  return error ? fs::path(path) : target;
}

// A device or a pipe, such as /dev/stdout, which is written to and never replaced.
bool is_stream(const std::string& path) {
  std::error_code error;
  return fs::is_other(path, error);
}

// The likely slip is `report --html a.ebb b.ebb`, with the page's name left out.
bool may_be_recording(const std::string& path, const std::vector<std::string>& recordings) {
  constexpr std::string_view kHeader = "SQLite format 3";
  const fs::path target = resolved(path);
  const auto is_it = [&](const std::string& recording) { return resolved(recording) == target; };
  return target.extension() == ".ebb" || target.extension() == ".ebb-journal" ||
         std::ranges::any_of(recordings, is_it) ||
         collector::read_text(path, kHeader.size()) == kHeader;
}

void check(const char* flag, const std::string& path, const ReportOptions& options) {
  if (path.empty() || is_stream(path)) return;
  std::error_code error;
  if (fs::is_directory(path, error)) throw_system_error("cannot write " + path, EISDIR);
  if (may_be_recording(path, options.recordings)) {
    throw Error(
        fmt::format("{0} {1} would take the place of a recording; give {0} the name of "
                    "the file to write",
                    flag, path));
  }
  if (access(resolved(path).parent_path().c_str(), W_OK) != 0 ||
      (fs::exists(path, error) && access(path.c_str(), W_OK) != 0))
    throw_system_error("cannot write " + path);
}

bool write_all(const collector::Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

mode_t mode_for(const fs::path& target) {
  struct stat status{};
  if (stat(target.c_str(), &status) == 0) return status.st_mode & ACCESSPERMS;
  const mode_t mask = umask(0);
  umask(mask);
  return DEFFILEMODE & ~mask;
}

void write_file(const std::string& path, std::string_view bytes) {
  if (is_stream(path)) {
    const collector::Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!stream || !write_all(stream, bytes)) throw_system_error("cannot write " + path);
    return;
  }
  const fs::path target = resolved(path);
  std::string draft = target.parent_path() / ".ebbline-XXXXXX";
  const collector::Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) throw_system_error("cannot write " + path);
  // Some file systems have no modes.
  fchmod(file.get(), mode_for(target));
  if (!write_all(file, bytes) || fsync(file.get()) != 0 ||
      rename(draft.c_str(), target.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    throw_system_error("cannot write " + path, code);
  }
}

}  // namespace

Exports::Exports(const ReportOptions& options)
    : html_path_(options.html_path), pprof_path_(options.pprof_path) {
  check("--html", html_path_, options);
  check("--pprof", pprof_path_, options);
  if (!html_path_.empty() && !pprof_path_.empty() && !is_stream(html_path_) &&
      resolved(html_path_) == resolved(pprof_path_))
    throw Error("--html and --pprof both name " + html_path_);
}

void Exports::add(const model::Recording& recording, const model::Diagnosis& diagnosis,
                  const std::string& path) {
  if (is_wanted()) book_.add(recording, diagnosis, std::string(model::base_name(path)));
}

void Exports::write(const model::Diagnosis& diagnosis) const {
  if (!is_wanted()) return;
  const model::Charts charts = book_.charts(diagnosis);
  if (!html_path_.empty()) write_file(html_path_, report::to_html(diagnosis, charts));
  if (!pprof_path_.empty()) write_file(pprof_path_, report::to_pprof(diagnosis, charts));
}

}  // namespace ebbline::cli
