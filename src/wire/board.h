// What all processes of a guarded run share: its settings, and each one's share of each device.
// It is System V memory that is already marked for removal, so it lasts as long as any of them,
// needs no collector, and leaves nothing behind.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace ebbline::wire {

// Stands in the channel's variable between the socket's name and the board's id.
inline constexpr char kBoardMark = '+';
inline constexpr unsigned kBoardDevices = 32;

struct GuardSettings {
  std::int64_t limit = 0;
  double limit_share = 0;  // of each device
  bool limit_is_auto = false;
  std::int64_t headroom = 0;
  bool collects = false;
  std::int64_t free_on_host = 0;       // as the job starts
  std::array<char, 1024> outsiders{};  // starts of libraries' names, each ended by a newline

  [[nodiscard]] bool has_limit() const { return limit > 0 || limit_share > 0 || limit_is_auto; }
};

struct Board {
  struct Device {
    std::atomic<std::uint64_t> id;
    std::atomic<std::int64_t> limit;  // 0 until a process has worked it out
  };
  struct Share {
    std::atomic<std::int64_t> held;
    std::atomic<std::int64_t> pending;  // asked of the driver, and not yet in `held`
    std::atomic<std::int64_t> unseen;   // what NVML counts beyond that
  };
  // Each process writes only its own, so one that is killed leaves no sum wrong.
  struct Member {
    std::atomic<std::uint64_t> owner;  // its pid and start time; 0 where it is free
    std::atomic<std::uint64_t> pid_space;
    std::array<Share, kBoardDevices> shares;
  };

  std::array<char, 100> channel;  // tells this run's board from a later one with its id
  GuardSettings settings;
  std::array<Device, kBoardDevices> devices;
  std::atomic<std::uint32_t> members_used;
  std::array<Member, 1024> members;
};

// The ways to give memory back. A middle generation, where there is one, is counted as young.
enum class Relief : std::uint8_t { kYoung, kFull, kIdleCache, kTrim, kMiddle };
inline constexpr unsigned kReliefs = 4;

// What the guard has done in one process.
struct GuardCounts {
  struct Action {
    std::atomic<std::int64_t> count;
    std::atomic<std::int64_t> ns;
    std::atomic<std::int64_t> bytes;
  };
  std::array<Action, kReliefs> actions;
  std::atomic<std::int64_t> refusals;
  std::atomic<std::int64_t> headroom_refusals;  // of those, the ones that only the headroom caused
  std::atomic<std::int64_t> headroom_grants;
};

}  // namespace ebbline::wire
