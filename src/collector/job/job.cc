#include "collector/job/job.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <ctime>

#include "collector/collector.h"
#include "collector/job/environment.h"
#include "collector/job/signals.h"
#include "collector/job/streams.h"

namespace ebbline::collector {
namespace {

// A new, empty file, which is removed again unless the job starts.
class NewRecording {
 public:
  NewRecording(std::string path, bool overwrite) : path_(std::move(path)) {
    struct stat status{};
    if (stat(path_.c_str(), &status) == 0) {
      if (!S_ISREG(status.st_mode))
        throw Error("cannot write " + path_ + ": it is not a regular file");
      if (!overwrite) throw Error(path_ + " exists; choose another name with -o, or pass --force");
      unlink(path_.c_str());
    }
    const Descriptor file(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) throw_system_error("cannot write " + path_);
  }
  NewRecording(const NewRecording&) = delete;
  NewRecording& operator=(const NewRecording&) = delete;
  ~NewRecording() {
    if (!kept_) unlink(path_.c_str());
  }

  void keep() { kept_ = true; }

 private:
  std::string path_;
  bool kept_ = false;
};

// A closed standard stream stays closed for the job, and none of our descriptors takes its number.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) point_at_null(stream);
  }
}

int spawn(std::vector<std::string> command, const std::function<void()>& prepare) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  auto [ours, theirs] = make_link();
  const int pid = fork();
  if (pid < 0) throw LaunchError(command[0], errno);
  if (pid == 0) {
    prepare();
    execvp(arguments[0], arguments.data());
    send_message(theirs, std::to_string(errno));
    _exit(127);
  }
  theirs = Descriptor();
  const std::string failure = receive_message(ours, -1);
  if (!failure.empty()) throw LaunchError(command[0], std::stoi(failure));
  return pid;
}

}  // namespace

JobResult run_job(const JobOptions& options) {
  reserve_standard_streams();
  const CounterFinder counter_finder(options.step_regex);
  CollectorSetup setup{.recording_path = options.recording_path,
                       .executable = find_program(options.command.at(0)),
                       .run = {},
                       .counter_finder = &counter_finder,
                       .alarm_signal = options.guard.signal};
  setup.run.guard = options.guard.text;
  setup.run.command = fmt::format("{}", fmt::join(options.command, " "));
  setup.run.unix_time = std::time(nullptr);
  setup.run.step_regex = options.step_regex;
  setup.run.allows_probes = options.allows_probes;
  for (const std::string& pattern : options.ignored) setup.run.ignored += pattern + "\n";
  const std::string agent = find_agent();
  NewRecording recording(options.recording_path, options.overwrite);

  Streams streams = options.read_output ? tap_streams() : Streams();
  CollectorProcess collector(setup, std::move(streams.taps));
  const std::string channel = share_guard(options.guard.settings, collector.channel());
  Relay relay(std::move(streams.channels));
  if (options.before_start) options.before_start();
  int status = 0;
  {
    SignalForwarder signals;
    const int job = spawn(options.command, [&] {
      if (streams.replacements[0]) dup2(streams.replacements[0].get(), STDOUT_FILENO);
      if (streams.replacements[1]) dup2(streams.replacements[1].get(), STDERR_FILENO);
      export_agent(agent, channel, streams.reads_standard_output);
      signals.restore_in_child();
    });
    recording.keep();
    streams.replacements = {};
    point_at_null(STDIN_FILENO);
    point_at_null(STDOUT_FILENO);
    collector.job_started(job);
    relay.job_started(job);
    status = signals.wait_for(job);
  }
  relay.drain();
  return {.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
          .recording_trouble = collector.job_ended(status)};
}

}  // namespace ebbline::collector
