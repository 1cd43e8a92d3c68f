#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "cli/commands.h"
#include "model/error.h"
#include "report/page.h"

namespace ebbline::cli {

bool wants_colour(std::FILE* stream) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void say(const std::string& message) {
  std::fputs((std::string(collector::kOwnLineMark) + report::printable(message) + "\n").c_str(),
             stderr);
}

void print(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw_system_error("cannot write the report");
}

}  // namespace ebbline::cli
