#include "agent/devices/cuda/hooks.h"

#include "agent/devices/cuda/driver.h"
#include "agent/devices/cuda/handlers.h"

namespace ebbline::agent::cuda {
namespace {

constexpr std::array kHooks = {EBBLINE_CUDA_HOOKS(EBBLINE_LIST_HOOK)};
#define EBBLINE_LIST_VERSION(name, handler, version) version,
constexpr std::array kVersions = {EBBLINE_CUDA_HOOKS(EBBLINE_LIST_VERSION)};

// cuGetProcAddress takes a name without its suffix, and gives the newest form that `version` has.
const Hook* find_form(std::string_view name, int version) {
  const Hook* newest = nullptr;
  int newest_version = 0;
  for (std::size_t index = 0; index < kHooks.size(); ++index) {
    const std::string_view form = kHooks[index].name;
    if (form.starts_with(name) && (form.size() == name.size() || form[name.size()] == '_') &&
        kVersions[index] <= version && kVersions[index] > newest_version) {
      newest = &kHooks[index];
      newest_version = kVersions[index];
    }
  }
  return newest;
}

// `ask` repeats the lookup for another version.
template <typename Ask>
Result wrap_answer(Result result, const char* name, void** function, int version, Ask ask) {
  if (result != kSuccess || *function == nullptr) return result;
  const Hook* hook = find_form(name, version);
  if (hook == nullptr) return result;
  // A later release may give the name other arguments, which a handler would garble.
  void* known = nullptr;
  if (version > kKnownVersion && (ask(&known, kKnownVersion) != kSuccess || known != *function)) {
    declare(wire::Limitation::kDeviceGap);
    return result;
  }
  *function = hook->wrap(*function);
  return result;
}

}  // namespace

Result get_address(Result (*next)(const char*, void**, int, Flags), const char* name,
                   void** function, int version, Flags flags) {
  const auto ask = [&](void** answer, int as_of) { return next(name, answer, as_of, flags); };
  return wrap_answer(ask(function, version), name, function, version, ask);
}

Result get_address_and_status(Result (*next)(const char*, void**, int, Flags, int*),
                              const char* name, void** function, int version, Flags flags,
                              int* status) {
  return wrap_answer(
      next(name, function, version, flags, status), name, function, version,
      [&](void** answer, int as_of) { return next(name, answer, as_of, flags, nullptr); });
}

constinit const Family kFamily{.prefix = "cu",
                               .hooks = kHooks,
                               .library = kLibrary,
                               .prepare = find_driver,
                               .result_if_absent = kNotFound};

EBBLINE_CUDA_HOOKS(EBBLINE_EXPORT_HOOK)

}  // namespace ebbline::agent::cuda
