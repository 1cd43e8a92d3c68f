#include "agent/runtimes/jvm/frames.h"

#include <algorithm>
#include <utility>

#include "agent/runtimes/attendant.h"
#include "agent/runtimes/jvm/api.h"
#include "agent/runtimes/jvm/origins.h"
#include "agent/support.h"

namespace ebbline::agent::jvm {
namespace {

constexpr jint kNativeMethod = -3;

// What AsyncGetCallTrace fills in. It takes no lock and allocates nothing. With no signal context
// it starts from the frame that HotSpot noted when the thread left Java.
struct Call {
  jint position;
  jmethodID method;
};
struct Trace {
  JNIEnv* jni;
  jint count;
  Call* calls;
};

void (*g_get_trace)(Trace* trace, jint depth, void* context);
std::uintptr_t g_library;
std::array<Call, 128> g_calls;
constinit thread_local JNIEnv* g_jni __attribute__((tls_model("initial-exec"))) = nullptr;

// HotSpot exports a table of its own fields, for debuggers.
std::uintptr_t read_static_field(void* library, std::string_view type, std::string_view field) {
  const auto number = [&](const char* name) {
    const std::uintptr_t* value = nullptr;
    return look_up(library, name, value) ? *value : 0;
  };
  const std::uintptr_t stride = number("gHotSpotVMStructEntryArrayStride");
  const std::uintptr_t type_at = number("gHotSpotVMStructEntryTypeNameOffset");
  const std::uintptr_t field_at = number("gHotSpotVMStructEntryFieldNameOffset");
  const std::uintptr_t address_at = number("gHotSpotVMStructEntryAddressOffset");
  for (std::uintptr_t entry = number("gHotSpotVMStructs");
       entry != 0 && stride != 0 && load<const char*>(entry + field_at) != nullptr;
       entry += stride) {
    if (load<const char*>(entry + type_at) == type && load<const char*>(entry + field_at) == field)
      return load<std::uintptr_t>(load<std::uintptr_t>(entry + address_at));
  }
  return 0;
}

// Leaves out each stretch of native frames that is only the JVM calling Java for itself. Returns
// how many stretches of Java remain.
std::size_t drop_own_calls(std::span<NativeFrame>& native) {
  auto kept = std::ranges::find_if(native, &NativeFrame::is_generated);
  std::size_t stretches = 0;
  for (auto java = kept; java != native.end();) {
    const auto end =
        std::find_if(java + 1, native.end(), [](const auto& frame) { return frame.is_generated; });
    if (end == native.end() || module_of((end - 1)->address) != g_library) {
      kept = std::copy(java, end, kept);
      ++stretches;
    }
    java = end;
  }
  native = {native.begin(), kept};
  return stretches;
}

int line_at(jmethodID method, std::int64_t position) {
  Answer<jvmtiLineNumberEntry> table;
  g_tools->GetLineNumberTable(method, &table.count, &table.data);
  jvmtiLineNumberEntry best{.start_location = -1, .line_number = 0};
  for (const jvmtiLineNumberEntry& entry : table.items()) {
    if (entry.start_location <= position && entry.start_location > best.start_location)
      best = entry;
  }
  return best.line_number;
}

}  // namespace

bool prepare_frames(void* library) {
  if (!look_up(library, "AsyncGetCallTrace", g_get_trace)) return false;
  g_library = module_of(g_get_trace);
  skip_generated_code(read_static_field(library, "StubRoutines", "_call_stub_return_address"),
                      g_library);
  return true;
}

void set_thread(JNIEnv* jni) { g_jni = jni; }

// Each native method but the innermost has called back into Java, and ends a stretch of it. Where
// the two walks disagree on their number, the outer native frames are left out.
std::size_t walk_frames(std::span<ManagedFrame> frames, std::span<NativeFrame>& native) {
  Trace trace{.jni = g_jni, .count = 0, .calls = g_calls.data()};
  if (g_jni != nullptr)
    g_get_trace(&trace, static_cast<jint>(std::min(frames.size(), g_calls.size())), nullptr);
  const auto calls = std::span(g_calls).first(std::max(trace.count, 0));
  const auto calls_back = [&](const Call& call) {
    return call.position == kNativeMethod && &call != calls.data();
  };
  const std::size_t stretches = drop_own_calls(native);
  const bool agree = std::cmp_equal(stretches, 1 + std::ranges::count_if(calls, calls_back));
  auto java = std::ranges::find_if(native, &NativeFrame::is_generated);
  if (java == native.end() || calls.empty()) return 0;
  if (!agree) native = {native.begin(), java + 1};
  std::size_t count = 0;
  for (const Call& call : calls) {
    if (agree && calls_back(call))
      java = std::find_if(java + 1, native.end(), [](const auto& one) { return one.is_generated; });
    if (call.method == nullptr) continue;
    frames[count++] = {.key = mix(mix(0, address_of(call.method)), call.position),
                       .anchor = java->stack_end,
                       .code = address_of(call.method),
                       .position = call.position};
  }
  native = {native.begin(), std::ranges::remove_if(native, &NativeFrame::is_generated).begin()};
  return count;
}

void name_frame(const ManagedFrame& frame, std::uint32_t id) {
  JNIEnv* jni = this_thread();
  if (jni == nullptr) return;
  const LocalFrame locals(jni);
  auto* method = reinterpret_cast<jmethodID>(frame.code);
  jclass type = nullptr;
  // The reference keeps the class from being unloaded.
  if (g_tools->GetMethodDeclaringClass(method, &type) != JVMTI_ERROR_NONE) return;
  Answer<char> method_name;
  Answer<char> source;
  g_tools->GetMethodName(method, &method_name.data, nullptr, nullptr);
  g_tools->GetSourceFileName(type, &source.data);
  const Text name = class_name(type);
  const Text origin = origin_of(jni, type);
  Text function = name;
  function.replace('/', '.');
  (function += ".") += method_name.text();
  Text file;
  if (origin.view().ends_with(".java")) {
    file = origin;
  } else if (source.data != nullptr) {
    (file += name.view().substr(0, name.view().rfind('/') + 1)) += source.text();
  }
  send_name(id, {.function = function.view(),
                 .file = file.view(),
                 .line = line_at(method, frame.position),
                 .library = origin.view().ends_with(".jar") ? origin.view() : "",
                 .is_installed = !is_own(jni, name.view(), origin.view())});
}

}  // namespace ebbline::agent::jvm
