#include "collector/job/guard.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "collector/limits.h"
#include "model/error.h"

namespace ebbline::collector {

std::string share_guard(const wire::GuardSettings& settings, const std::string& channel) {
  if (!settings.has_limit() && settings.headroom == 0 && !settings.collects) return channel;
  const int id = shmget(IPC_PRIVATE, sizeof(wire::Board), IPC_CREAT | 0600);
  void* memory = id >= 0 ? shmat(id, nullptr, 0) : MAP_FAILED;
  const int error = errno;
  // Linux still lets processes attach it, until the last one has gone.
  if (id >= 0) shmctl(id, IPC_RMID, nullptr);
  errno = error;
  if (memory == MAP_FAILED) throw_system_error("cannot make the guard's System V shared memory");
  auto& board = *static_cast<wire::Board*>(memory);
  channel.copy(board.channel.data(), board.channel.size() - 1);
  board.settings = settings;
  const auto host = Limits().tightest();
  board.settings.free_on_host = host ? host->bytes : INT64_MAX / 4;
  return fmt::format("{}{}{}", channel, wire::kBoardMark, id);
}

}  // namespace ebbline::collector
