#include "collector/job/relay.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "collector/job/helper.h"

namespace ebbline::collector {
namespace {

constexpr std::string_view kDrain = "drain";
// A daemon that the job left behind may write for ever.
constexpr int kMostReadsInDrain = 64;
// A change of terminal modes wakes nobody.
constexpr int kModeCheckMs = 50;

bool write_all(int destination, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(destination, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(size));
    } else if (errno == EAGAIN) {
      pollfd waiting{.fd = destination, .events = POLLOUT, .revents = 0};
      poll(&waiting, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

class Pump {
 public:
  explicit Pump(RelayChannel channel) : channel_(std::move(channel)) {
    if (terminal()) tcgetattr(source(), &modes_);
  }

  [[nodiscard]] int source() const { return channel_.source.get(); }
  [[nodiscard]] int destination() const { return channel_.destination; }
  [[nodiscard]] bool terminal() const { return channel_.terminal; }
  [[nodiscard]] bool open() const { return static_cast<bool>(channel_.source); }

  // Returns whether there was anything to pass on.
  bool pump() {
    if (!open()) return false;
    std::array<char, 65536> buffer;
    const ssize_t size = read(source(), buffer.data(), buffer.size());
    const bool ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    mirror_modes();
    if (ended) shut();
    if (size <= 0) return false;
    std::string_view bytes(buffer.data(), static_cast<std::size_t>(size));
    if (adds_returns()) bytes = drop_returns(buffer.data(), bytes.size());
    if (!write_all(destination(), bytes)) shut();
    [[maybe_unused]] const ssize_t copied = write(channel_.copy.get(), bytes.data(), bytes.size());
    return true;
  }

  // The job then gets the SIGPIPE, and its reader the end of file, that they would without us.
  void shut() {
    channel_.source = {};
    point_at_null(destination());
  }

  void mirror_size() const {
    winsize size{};
    if (terminal() && ioctl(destination(), TIOCGWINSZ, &size) == 0)
      ioctl(source(), TIOCSWINSZ, &size);
  }

 private:
  [[nodiscard]] bool adds_returns() const {
    return terminal() && (modes_.c_oflag & OPOST) != 0 && (modes_.c_oflag & ONLCR) != 0;
  }

  // Our terminal has put a return before each newline, and the real one will do so again.
  static std::string_view drop_returns(char* bytes, std::size_t size) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < size; ++i) {
      if (bytes[i] != '\r' || i + 1 == size || bytes[i + 1] != '\n') bytes[kept++] = bytes[i];
    }
    return {bytes, kept};
  }

  // curses sets the modes of its output, and expects them to govern its input.
  void mirror_modes() {
    termios modes = modes_;
    if (!terminal() || tcgetattr(source(), &modes) != 0 ||
        (modes.c_iflag == modes_.c_iflag && modes.c_oflag == modes_.c_oflag &&
         modes.c_lflag == modes_.c_lflag && std::ranges::equal(modes.c_cc, modes_.c_cc))) {
      return;
    }
    modes_ = modes;
    if (tcgetpgrp(destination()) == getpgrp()) tcsetattr(destination(), TCSANOW, &modes);
  }

  RelayChannel channel_;
  termios modes_{};
};

void relay(std::vector<Pump>& pumps, const Descriptor& link) {
  sigset_t resize;
  sigemptyset(&resize);
  sigaddset(&resize, SIGWINCH);
  const Descriptor resizes(signalfd(-1, &resize, SFD_NONBLOCK));
  const int timeout = std::ranges::any_of(pumps, &Pump::terminal) ? kModeCheckMs : -1;
  int job = 0;
  bool linked = true;
  while (std::ranges::any_of(pumps, &Pump::open)) {
    std::vector<pollfd> waiting{{.fd = linked ? link.get() : -1, .events = POLLIN, .revents = 0},
                                {.fd = resizes.get(), .events = POLLIN, .revents = 0}};
    for (const Pump& pump : pumps) {
      waiting.push_back({.fd = pump.source(), .events = POLLIN, .revents = 0});
      waiting.push_back({.fd = pump.destination(), .events = 0, .revents = 0});
    }
    poll(waiting.data(), waiting.size(), timeout);
    for (std::size_t i = 0; i < pumps.size(); ++i) {
      pumps[i].pump();
      if (waiting[3 + (2 * i)].revents != 0) pumps[i].shut();
    }
    signalfd_siginfo signal{};
    if (waiting[1].revents != 0 && read(resizes.get(), &signal, sizeof signal) > 0) {
      for (const Pump& pump : pumps) pump.mirror_size();
      if (job > 0 && linked && timeout > 0) kill(job, SIGWINCH);
    }
    if (waiting[0].revents == 0) continue;
    const std::string message = receive_message(link, 0);
    linked = !message.empty() && message != kDrain;
    if (linked) job = std::stoi(message);
    if (message != kDrain) continue;
    for (Pump& pump : pumps) {
      for (int reads = 0; reads < kMostReadsInDrain && pump.pump(); ++reads) {
      }
    }
    send_message(link, kDrain);
  }
}

}  // namespace

Relay::Relay(std::vector<RelayChannel> channels) {
  if (channels.empty()) return;
  std::vector<int> kept;
  for (const RelayChannel& channel : channels) {
    kept.insert(kept.end(), {channel.source.get(), channel.destination, channel.copy.get()});
  }
  link_ = start_helper("ebb-relay", kept, [&](const Descriptor& link) {
            std::vector<Pump> pumps;
            pumps.reserve(channels.size());
            for (RelayChannel& channel : channels) pumps.emplace_back(std::move(channel));
            relay(pumps, link);
          }).second;
}

void Relay::job_started(int pid) {
  if (link_) send_message(link_, std::to_string(pid));
}

void Relay::drain() {
  if (!link_) return;
  send_message(link_, kDrain);
  receive_message(link_, -1);
}

}  // namespace ebbline::collector
