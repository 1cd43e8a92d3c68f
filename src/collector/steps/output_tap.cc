#include "collector/steps/output_tap.h"

#include <sys/stat.h>

#include <array>

namespace ebbline::collector {

void OutputTap::read(const LineSplitter::LineFound& line_found) {
  constexpr off_t kLargestBacklog = 1 << 20;
  std::array<char, 65536> buffer;
  struct stat status{};
  if (is_file_ && fstat(source_.get(), &status) == 0) {
    const off_t backlog = status.st_size - lseek(source_.get(), 0, SEEK_CUR);
    if (backlog == 0) return;
    if (backlog < 0 || backlog > kLargestBacklog) {
      lseek(source_.get(), status.st_size, SEEK_SET);
      lines_ = {};
    }
  }
  for (off_t total = 0; total < kLargestBacklog;) {
    const ssize_t size = ::read(source_.get(), buffer.data(), buffer.size());
    ended_ = size == 0;
    if (size <= 0) break;
    lines_.feed({buffer.data(), static_cast<std::size_t>(size)}, line_found);
    if (static_cast<std::size_t>(size) < buffer.size()) break;
    total += size;
  }
}

}  // namespace ebbline::collector
