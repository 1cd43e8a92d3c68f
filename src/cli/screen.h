// The whole terminal, for as long as this lives. It is given back on Ctrl-Z and on signals too.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "collector/descriptor.h"
#include "report/plot.h"

namespace ebbline::cli {

class Screen {
 public:
  enum class Key : std::uint8_t { kNone, kQuit, kUp, kDown, kRight, kLeft };

  static bool is_available();
  static report::Extent size();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  void draw(const std::vector<std::string>& lines);
  // Also returns when the screen must be drawn again.
  Key wait_for_key(std::chrono::steady_clock::time_point deadline);

 private:
  void enter();
  void leave();
  Key take_signal();

  termios modes_{};
  sigset_t mask_{};
  collector::Descriptor signals_;
  std::string shown_;
};

}  // namespace ebbline::cli
