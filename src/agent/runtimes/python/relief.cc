#include "agent/runtimes/python/relief.h"

#include <utility>

#include "agent/guard/callers.h"
#include "agent/guard/pressure.h"
#include "agent/runtimes/python/frames.h"
#include "agent/runtimes/runtime.h"
#include "agent/support.h"
#include "wire/clock.h"

namespace ebbline::agent::python {
namespace {

std::atomic<Object*> g_relieve;
std::atomic<bool> g_is_requested;

Object* set_relief(Object* /*module*/, Object* arguments) {
  Object* function = nullptr;
  if (g_api.parse(arguments, "O", &function) == 0) return nullptr;
  g_relieve.store(g_api.build_value("O", function));
  return none();
}

std::int64_t relieve(wire::Relief relief) {
  if (g_api.pending_error() != nullptr) return -1;
  const std::int64_t start = wire::now_ns();
  Object* result = g_api.call_with(g_relieve.load(), "i", static_cast<int>(relief));
  const bool is_done = result != nullptr && g_api.is_true(result) == 1;
  g_api.release(result);
  return is_done ? wire::now_ns() - start : -1;
}

// Once the error is raised, it leaves through the pending call.
int raise_again(void* error) {
  auto* parts = static_cast<Object**>(error);
  g_api.restore_error(std::exchange(parts[0], nullptr), parts[1], parts[2]);
  return -1;
}

constinit std::array g_methods = {Method{"set_relief", set_relief}};

}  // namespace

std::span<Method> relief_methods() { return g_methods; }

int relieve_if_wanted() {
  if (!guard::is_relief_wanted() || g_relieve.load() == nullptr || is_collecting() ||
      !interpreter_is_readable())
    return 0;
  guard::relieve_if_wanted(relieve);
  return g_api.pending_error() != nullptr ? -1 : 0;
}

void request_relief() {
  if (!interpreter_is_readable() || g_is_requested.exchange(true)) return;
  const auto run = [](void* /*unused*/) {
    g_is_requested.store(false);
    return relieve_if_wanted();
  };
  if (g_api.add_pending_call(run, nullptr) != 0) g_is_requested.store(false);
}

// ctypes and cffi hold no lock during a call. Any other caller may, as a pool does.
void relieve_here(bool is_last_resort) {
  if (!is_last_resort || !interpreter_is_readable() || g_api.this_thread_state() == nullptr ||
      guard::direct_caller().library.find("/libffi") == std::string_view::npos) {
    return;
  }
  const int state = g_api.take_gil();
  // One of the job's signal handlers has raised, and a driver's call cannot pass that on.
  static constinit std::array<Object*, 3> error{};
  if (relieve_if_wanted() != 0 && error[0] == nullptr) {
    g_api.fetch_error(error.data(), &error[1], &error[2]);
    g_api.add_pending_call(raise_again, static_cast<void*>(error.data()));
  }
  g_api.clear_error();
  g_api.give_gil(state);
}

}  // namespace ebbline::agent::python
