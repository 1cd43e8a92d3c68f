#include "cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>

#include "cli/commands.h"
#include "model/units.h"

namespace ebbline::cli {

Progress::Progress(std::string work, std::size_t total) : work_(std::move(work)), total_(total) {
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The work matters more than word of it.
  }
}

void Progress::show(const std::stop_token& stop) const {
  using std::chrono::milliseconds;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  const auto outlasts = [&](milliseconds time) {
    return !stopped.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
  };
  constexpr milliseconds kPatience(2000);
  constexpr milliseconds kInterval(200);
  if (!outlasts(kPatience)) return;
  if (isatty(STDERR_FILENO) == 0) return say(work_ + "...");
  for (milliseconds elapsed = kPatience; !stop.stop_requested(); elapsed += kInterval) {
    const std::string extent =
        total_ > 1 ? fmt::format("{} of {}", model::format_count(static_cast<std::int64_t>(done_)),
                                 model::format_count(static_cast<std::int64_t>(total_)))
                   : fmt::format("{} s", elapsed.count() / 1000);
    std::fputs(fmt::format("\rebbline: {}: {}\033[K", work_, extent).c_str(), stderr);
    outlasts(kInterval);
  }
  std::fputs("\r\033[K", stderr);
}

}  // namespace ebbline::cli
