#include "collector/job/helper.h"

#include <sys/prctl.h>

#include <csignal>

#include "model/error.h"

namespace ebbline::collector {

std::pair<int, Descriptor> start_helper(const char* name, std::vector<int> kept,
                                        const std::function<void(const Descriptor& link)>& body) {
  auto [ours, theirs] = make_link();
  const int pid = fork();
  if (pid < 0) throw_system_error("cannot start a process");
  if (pid > 0) return {pid, std::move(ours)};
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_NAME, name);
  kept.push_back(theirs.get());
  try {
    close_all_but(std::move(kept));
    body(theirs);
  } catch (...) {
    _exit(1);  // unwinding further would run the parent's code
  }
  _exit(0);
}

}  // namespace ebbline::collector
