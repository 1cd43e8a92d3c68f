#include "collector/job/job.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <ctime>

#include "collector/collector.h"
#include "collector/job/environment.h"
#include "collector/job/new_recording.h"
#include "collector/job/signals.h"
#include "collector/job/streams.h"

namespace ebbline::collector {
namespace {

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

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) point_at_null(stream);
  }
}

JobResult run_job(const JobOptions& options) {
  const CounterFinder counter_finder(options.step_regex);
  CollectorSetup setup{.recording_path = {},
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
  setup.run.host = options.placement.host;
  setup.run.rank = options.placement.rank;
  NewRecording recording(options.recording_path, options.overwrite, options.placement.rank);
  setup.recording_path = recording.path();

  Streams streams = options.read_output ? tap_streams() : Streams();
  CollectorProcess collector(setup, std::move(streams.taps));
  const std::string channel = share_guard(options.guard.settings, collector.channel());
  Relay relay(std::move(streams.channels));
  if (options.before_start) options.before_start(recording.path());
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
  if (options.after_end) options.after_end();
  return {.recording_path = recording.path(),
          .exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
          .recording_trouble = collector.job_ended(status)};
}

}  // namespace ebbline::collector
