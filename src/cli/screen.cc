#include "cli/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cli/commands.h"

namespace ebbline::cli {

bool Screen::is_available() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

report::Extent Screen::size() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    return {.columns = 110, .rows = 32};
  return {.columns = size.ws_col, .rows = size.ws_row};
}

Screen::Screen() {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH})
    sigaddset(&handled, signal);
  sigprocmask(SIG_BLOCK, &handled, &mask_);
  signals_ = collector::Descriptor(signalfd(-1, &handled, SFD_CLOEXEC));
  enter();
}

Screen::~Screen() {
  leave();
  sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

void Screen::enter() {
  tcgetattr(STDIN_FILENO, &modes_);
  termios keyed = modes_;
  keyed.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  keyed.c_cc[VMIN] = 1;
  keyed.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &keyed);
  // The other screen, no cursor, and no wrapping, which wide letters would cause.
  std::fputs("\033[?1049h\033[?25l\033[?7l", stdout);
  shown_.clear();
}

void Screen::leave() {
  std::fputs("\033[?7h\033[?25h\033[?1049l", stdout);
  std::fflush(stdout);
  tcsetattr(STDIN_FILENO, TCSANOW, &modes_);
}

void Screen::draw(const std::vector<std::string>& lines) {
  std::string frame = "\033[H";
  for (const std::string& line : lines)
    frame += (&line == lines.data() ? "\033[K" : "\n\033[K") + line;
  if (frame == shown_) return;
  print(frame);
  shown_ = std::move(frame);
}

Screen::Key Screen::take_signal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return Key::kNone;
  shown_.clear();
  if (signal.ssi_signo == SIGWINCH) return Key::kNone;
  if (signal.ssi_signo != SIGTSTP) return Key::kQuit;
  leave();
  raise(SIGSTOP);
  enter();
  return Key::kNone;
}

Screen::Key Screen::wait_for_key(std::chrono::steady_clock::time_point deadline) {
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  std::array<pollfd, 2> waits = {
      {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = signals_.get(), .events = POLLIN}}};
  if (poll(waits.data(), waits.size(), static_cast<int>(std::max<std::int64_t>(wait.count(), 0))) <=
      0)
    return Key::kNone;
  if (waits[1].revents != 0) return take_signal();
  std::array<char, 32> buffer{};
  const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (size <= 0) return Key::kQuit;
  const std::string_view typed(buffer.data(), static_cast<std::size_t>(size));
  if (typed == "\033" || typed.find_first_of("qQ") != std::string_view::npos) return Key::kQuit;
  // An arrow's sequence ends in a letter from A to D.
  const std::size_t way = std::string_view(typed[0] == '\033' ? "ABCD" : "kjlh").find(typed.back());
  if (way == std::string_view::npos) return Key::kNone;
  return std::array{Key::kUp, Key::kDown, Key::kRight, Key::kLeft}.at(way);
}

}  // namespace ebbline::cli
