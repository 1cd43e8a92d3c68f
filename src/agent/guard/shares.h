// This process's part in the run's board. No call waits for another process.
#pragma once

#include <cstdint>
#include <optional>

#include "agent/devices/accounts.h"
#include "wire/board.h"

namespace ebbline::agent::guard {

// Null unless the run is guarded.
extern constinit wire::Board* g_board;  // NOLINT(bugprone-dynamic-static-initializers)

inline bool limits_devices() {
  return g_board != nullptr && (g_board->settings.has_limit() || g_board->settings.headroom > 0);
}
inline bool collects() { return g_board != nullptr && g_board->settings.collects; }

// Not for hooks. Returns false if the board is out of reach.
bool join_board(int id, const char* channel);

// For a forked child, which has no share yet.
void leave_share();

struct Place {
  unsigned device;
  wire::Board::Share* share;
};
// Empty for memory that is not a device's, and where the board is full.
std::optional<Place> place_of(Account account);

// Call with whatever the process takes from a driver, or gives back.
void count(Account account, std::int64_t bytes);

struct Totals {
  std::int64_t held = 0;
  std::int64_t pending = 0;
  std::int64_t unseen = 0;
  std::int64_t processes = 0;
};
Totals totals_on(unsigned device);

// Takes back the shares of processes that have ended.
void sweep_members();

}  // namespace ebbline::agent::guard
