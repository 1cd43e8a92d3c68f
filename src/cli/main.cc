// Parses the command line. CLI11 is slow to compile, so only this file includes it.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstring>

#include "cli/commands.h"
#include "cli/guard_options.h"
#include "collector/job/environment.h"

namespace ebbline::cli {
namespace {

void add_ignore(CLI::App& command, std::vector<std::string>& patterns) {
  command
      .add_option(
          "--ignore", patterns,
          "Growth in this file, FILE:LINE, function or library is meant; * matches any text")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->check([](const std::string& pattern) {
        return pattern.empty() || pattern.find('\n') != std::string::npos
                   ? "it must be one line of text"
                   : "";
      });
}

void add_guard(CLI::App& run, TypedGuard& guard) {
  const auto add = [&](const char* name, std::optional<std::string>& value, const char* type,
                       const char* help) {
    run.add_option_function<std::string>(
           name, [&](const std::string& text) { value = text; }, help)
        ->type_name(type)
        ->group("The guard");
  };
  add("--device-limit", guard.limit, "SIZE|PERCENT|auto",
      "Refuse device memory past this, on each device, for the whole job: 23GiB, 90%");
  add("--headroom", guard.headroom, "SIZE",
      "Keep the last SIZE for cuDNN, cuBLAS, cuFFT, cuSOLVER and NCCL");
  run.add_option("--headroom-for", guard.outsiders, "Let this library use the headroom too")
      ->type_name("LIBRARY")
      ->group("The guard")
      ->allow_extra_args(false);
  run.add_flag("--collect", guard.collects,
               "Collect garbage and trim the heap as native or device memory piles up")
      ->group("The guard");
  add("--signal-before-oom", guard.signal, "SIGNAL",
      "Send this once, when host or device memory is about to run out");
}

CLI::App* add_run(CLI::App& app, collector::JobOptions& options, TypedGuard& guard) {
  CLI::App* run = app.add_subcommand("run", "Run a job and say what each step leaves behind");
  run->add_option("-o,--output", options.recording_path,
                  "Where to record (default: ebbline-NAME-PID.ebb)")
      ->type_name("FILE");
  run->add_flag("--force", options.overwrite, "Replace FILE if it exists");
  CLI::Option* step =
      run->add_option("--step", options.step_regex,
                      "Each line of output that matches is a step; a group captures its number")
          ->type_name("REGEX")
          ->check([](const std::string& regex) { return regex.empty() ? "it is empty" : ""; });
  run->add_flag_callback(
         "--no-output-steps", [&] { options.read_output = false; },
         "Leave the job's output wholly alone")
      ->excludes(step);
  run->add_flag_callback(
      "--no-probes", [&] { options.allows_probes = false; },
      "Never collect the job's garbage or search for holders");
  add_ignore(*run, options.ignored);
  add_guard(*run, guard);
  run->add_option("command", options.command, "The job, after --");
  run->positionals_at_end();
  run->footer(
      "Examples:\n"
      "  ebbline run -- python train.py --epochs 3\n"
      "  ebbline run --device-limit 90% --headroom 512MiB --collect -- julia train.jl\n"
      "  ebbline run -o serve.ebb --step 'request (\\d+)' -- ./serve");
  return run;
}

CLI::App* add_report(CLI::App& app, ReportOptions& options) {
  CLI::App* report = app.add_subcommand("report", "Diagnose a recording, also while it is written");
  report->add_option("recording", options.recordings, "A file that `run` wrote")->required();
  report->add_flag("--json", options.json, "Print JSON");
  report->add_flag("--stacks", options.stacks,
                   "Print every finding with its whole stack, and every peak");
  report->add_option("--html", options.html_path, "Write a page that needs no network")
      ->type_name("FILE");
  report->add_option("--pprof", options.pprof_path, "Write the growth as a pprof profile")
      ->type_name("FILE");
  add_ignore(*report, options.ignored);
  report->footer("Example:\n  ebbline report --json ebbline-train-4711.ebb");
  return report;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Says what each step of a job leaves behind in memory, and which line is to blame.",
               "ebbline");
  app.set_version_flag("--version", "ebbline " EBBLINE_VERSION);
  app.require_subcommand(0, 1);
  collector::JobOptions job;
  TypedGuard guard;
  ReportOptions report_options;
  const CLI::App* run_command = add_run(app, job, guard);
  const CLI::App* report_command = add_report(app, report_options);
  CLI::App* doctor_command =
      app.add_subcommand("doctor", "Say what can be seen on this machine, and why not");
  std::string trial_api;
  doctor_command->add_option("--trial", trial_api)->group("");

  // The job's words bypass the parser, which would give "[a,b]" and "++" a meaning.
  char** const end = argv + argc;
  char** const dashes = argc > 1 && std::strcmp(argv[1], "run") == 0
                            ? std::find(argv, end, std::string_view("--"))
                            : end;
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw Error(std::string(error.what()) + " (see --help)");
  }
  if (run_command->parsed()) {
    char** const first = dashes - job.command.size();
    job.command.assign(first == dashes && dashes != end ? dashes + 1 : first, end);
    job.guard = read_guard(guard);
    return run(std::move(job));
  }
  if (report_command->parsed()) return report(report_options);
  if (doctor_command->parsed()) return trial_api.empty() ? doctor() : try_devices(trial_api);
  throw Error("name a command: run, report or doctor (see --help)");
}

}  // namespace
}  // namespace ebbline::cli

int main(int argc, char** argv) {
  try {
    return ebbline::cli::dispatch(argc, argv);
  } catch (const ebbline::collector::LaunchError& error) {
    ebbline::cli::say(error.what());
    return error.exit_code();
  } catch (const std::exception& error) {
    ebbline::cli::say(error.what());
    return ebbline::cli::kUsageExitCode;
  }
}
