// Writes a shell's completion script from the parser's own options, so that the two cannot differ.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.h"

namespace ebbline::cli {
namespace {

// Within single quotes, in every one of the shells.
std::string plain(std::string help) {
  std::erase_if(help, [](char letter) {
    return std::string_view("'\\[]`").find(letter) != std::string_view::npos;
  });
  return help;
}

std::string for_bash(const std::vector<Grammar>& commands) {
  std::string names;
  std::string cases;
  for (const auto& [command, options] : commands) {
    names += command.name + " ";
    std::string words;
    for (const Word& option : options) words += " " + option.name;
    cases += fmt::format("    {}) words='{}' ;;\n", command.name, words.substr(1));
  }
  return fmt::format(R"sh(_ebbline() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words= index
  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${{COMP_WORDS[index]}} == -- && ${{COMP_WORDS[1]}} == run ]] || continue
    ((index + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return 0
  done
  if ((COMP_CWORD == 1)); then
    words='{}--help --version'
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  elif [[ ${{COMP_WORDS[1]}} == completion ]]; then
    words='bash fish zsh'
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _ebbline ebbline
)sh",
                     names, cases);
}

std::string for_zsh(const std::vector<Grammar>& commands) {
  std::string names;
  std::string cases;
  for (const auto& [command, options] : commands) {
    names += fmt::format("    '{}:{}'\n", command.name, plain(command.help));
    cases += fmt::format("    {}) _arguments -S", command.name);
    for (const Word& option : options) {
      cases += fmt::format(" \\\n      '*{}[{}]{}'", option.name, plain(option.help),
                           option.takes_value ? ":value:_files" : "");
    }
    cases += command.name == "run"          ? " '*::command:_normal' ;;\n"
             : command.name == "completion" ? " ':shell:(bash fish zsh)' ;;\n"
                                            : " '*:recording:_files -g \"*.ebb\"' ;;\n";
  }
  return fmt::format(R"sh(#compdef ebbline
_ebbline() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)); then
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _ebbline ]]; then _ebbline "$@"; else compdef _ebbline ebbline; fi
)sh",
                     names, cases);
}

std::string for_fish(const std::vector<Grammar>& commands) {
  std::string script =
      "complete -c ebbline -n '__fish_seen_subcommand_from completion' -f -a 'bash fish zsh'\n";
  for (const auto& [command, options] : commands) {
    script += fmt::format("complete -c ebbline -n __fish_use_subcommand -f -a {} -d '{}'\n",
                          command.name, plain(command.help));
    for (const Word& option : options) {
      const bool is_long = option.name.starts_with("--");
      script +=
          fmt::format("complete -c ebbline -n '__fish_seen_subcommand_from {}' -{} {}{} -d '{}'\n",
                      command.name, is_long ? 'l' : 's', option.name.substr(is_long ? 2 : 1),
                      option.takes_value ? " -r" : "", plain(option.help));
    }
  }
  return script;
}

}  // namespace

int completion(const std::string& shell, const std::vector<Grammar>& commands) {
  print(shell == "bash"  ? for_bash(commands)
        : shell == "zsh" ? for_zsh(commands)
                         : for_fish(commands));
  return 0;
}

}  // namespace ebbline::cli
