#include "cli/allowance.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "cli/commands.h"
#include "report/page.h"

namespace ebbline::cli {
namespace {

constexpr rlim_t kLeastMemory = rlim_t{4} << 30;
constexpr rlim_t kMemoryForAByte = 200;
constexpr time_t kLeastSeconds = 30;
constexpr std::uintmax_t kBytesForASecond = 200'000;

std::uintmax_t size_of(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

void complain(int /*signal*/, siginfo_t* details, void* /*context*/) {
  if (details->si_code != SI_TIMER) return;
  const auto& complaint = *static_cast<const std::string*>(details->si_value.sival_ptr);
  std::ignore = write(STDERR_FILENO, complaint.data(), complaint.size());
  _exit(kUsageExitCode);
}

}  // namespace

void limit_memory_for(const std::vector<std::string>& paths) {
  std::uintmax_t largest = 0;
  for (const std::string& path : paths) largest = std::max(largest, size_of(path));
  static const rlimit kInherited = [] {
    rlimit limit{};
    getrlimit(RLIMIT_DATA, &limit);
    return limit;
  }();
  rlimit limit = kInherited;
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, kLeastMemory + (kMemoryForAByte * largest));
  setrlimit(RLIMIT_DATA, &limit);
}

TimeAllowance::TimeAllowance(const std::string& path) {
  const time_t seconds = kLeastSeconds + static_cast<time_t>(size_of(path) / kBytesForASecond);
  complaint_ =
      fmt::format("{}{} takes over {} seconds to diagnose, which no real one of its size does\n",
                  collector::kOwnLineMark, report::printable(path), seconds);
  struct sigaction action{};
  action.sa_sigaction = complain;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGVTALRM, &action, nullptr);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGVTALRM;
  event.sigev_value.sival_ptr = &complaint_;
  is_armed_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
  const itimerspec once{.it_value = {.tv_sec = seconds}};
  if (is_armed_) timer_settime(timer_, 0, &once, nullptr);
}

TimeAllowance::~TimeAllowance() {
  if (is_armed_) timer_delete(timer_);
}

}  // namespace ebbline::cli
