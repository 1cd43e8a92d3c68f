#include "agent/runtimes/python/attach.h"

#include <cstdlib>

#include "agent/runtimes/python/frames.h"
#include "agent/runtimes/python/idle_tuples.h"
#include "agent/runtimes/python/small_objects.h"
#include "agent/sampling/sampler.h"
#include "agent/session.h"
#include "agent/steps.h"
#include "agent/support.h"
#include "glue_source.h"

namespace ebbline::agent::python {
namespace {

struct Object;

// PyMethodDef.
struct Method {
  const char* name;
  Object* (*function)(Object*, Object*);
  int flags;
  const char* documentation;
};
constexpr int kNoArguments = 0x04;
constexpr int kOneArgument = 0x08;
constexpr int kFileInput = 257;

struct {
  int (*is_initialized)();
  void* (*this_thread_state)();
  int (*add_pending_call)(int (*)(void*), void*);
  Object* (*build_value)(const char*, ...);
  Object* (*new_function)(Method*, Object*, Object*);
  Object* (*compile)(const char*, const char*, int);
  Object* (*evaluate)(Object*, Object*, Object*);
  Object* (*builtins)();
  long (*as_long)(Object*);
  int (*error_matches)(Object*);
  void (*clear_error)();
  void (*release)(Object*);
  Object** exception_type;
} g_api;

int g_minor_version;
bool g_line_buffer_output;
std::atomic<bool> g_glue_requested;

bool find_api() {
  return look_up(RTLD_DEFAULT, "Py_IsInitialized", g_api.is_initialized) &&
         look_up(RTLD_DEFAULT, "PyGILState_GetThisThreadState", g_api.this_thread_state) &&
         look_up(RTLD_DEFAULT, "Py_AddPendingCall", g_api.add_pending_call) &&
         look_up(RTLD_DEFAULT, "Py_BuildValue", g_api.build_value) &&
         look_up(RTLD_DEFAULT, "PyCFunction_NewEx", g_api.new_function) &&
         look_up(RTLD_DEFAULT, "Py_CompileString", g_api.compile) &&
         look_up(RTLD_DEFAULT, "PyEval_EvalCode", g_api.evaluate) &&
         look_up(RTLD_DEFAULT, "PyEval_GetBuiltins", g_api.builtins) &&
         look_up(RTLD_DEFAULT, "PyLong_AsLong", g_api.as_long) &&
         look_up(RTLD_DEFAULT, "PyErr_ExceptionMatches", g_api.error_matches) &&
         look_up(RTLD_DEFAULT, "PyErr_Clear", g_api.clear_error) &&
         look_up(RTLD_DEFAULT, "Py_DecRef", g_api.release) &&
         look_up(RTLD_DEFAULT, "PyExc_Exception", g_api.exception_type);
}

// Free-threaded builds, and reference-tracing ones before 3.13, have other object headers.
const Layout* find_layout(const char* version) {
  if (std::strncmp(version, "3.", 2) != 0 || std::strstr(version, "free-threading") != nullptr) {
    return nullptr;
  }
  const long minor = std::strtol(version + 2, nullptr, 10);
  void* tracing = nullptr;
  if (minor < 13 && look_up(RTLD_DEFAULT, "_Py_ForgetReference", tracing)) return nullptr;
  for (const Layout& layout : kLayouts) {
    if (layout.minor_version == minor) return &layout;
  }
  return nullptr;
}

Object* none() { return g_api.build_value(""); }

Object* mark_optimizer_steps(Object* /*module*/, Object* count) {
  mark_steps(wire::StepSource::kOptimizer, g_api.as_long(count));
  return none();
}

Object* stop_reading_frames(Object* /*module*/, Object* /*unused*/) {
  allow_frame_reads(false);
  wait_for_capture();
  return none();
}

Method g_mark_steps{.name = "mark_steps",
                    .function = mark_optimizer_steps,
                    .flags = kOneArgument,
                    .documentation = nullptr};
Method g_stop_reading{.name = "stop_reading_frames",
                      .function = stop_reading_frames,
                      .flags = kNoArguments,
                      .documentation = nullptr};

// Runs on the main thread, between two instructions, with the GIL.
int run_glue(void* /*unused*/) {
  rehook_small_objects();
  find_idle_tuples(g_minor_version);
  allow_frame_reads(true);
  Object* globals = g_api.build_value(
      "{sssOsisNsN}", "__name__", "ebbline.glue", "__builtins__", g_api.builtins(),
      "line_buffer_output", static_cast<int>(g_line_buffer_output), g_mark_steps.name,
      g_api.new_function(&g_mark_steps, nullptr, nullptr), g_stop_reading.name,
      g_api.new_function(&g_stop_reading, nullptr, nullptr));
  Object* code = globals != nullptr ? g_api.compile(kGlueSource, "<ebbline>", kFileInput) : nullptr;
  Object* result = code != nullptr ? g_api.evaluate(code, globals, globals) : nullptr;
  for (Object* object : {result, code, globals}) g_api.release(object);
  if (result != nullptr) return 0;
  // A KeyboardInterrupt belongs to the job. Our own errors do not.
  if (g_api.error_matches(*g_api.exception_type) == 0) return -1;
  g_api.clear_error();
  declare(wire::Limitation::kUnsupportedPython);
  return 0;
}

void poll() {
  if (g_glue_requested.load(std::memory_order_relaxed) || g_api.is_initialized() == 0 ||
      g_api.this_thread_state() == nullptr || g_glue_requested.exchange(true)) {
    return;
  }
  if (g_api.add_pending_call(run_glue, nullptr) != 0) g_glue_requested.store(false);
}

constexpr Runtime kPython{
    .walk = walk_frames, .describe = describe_frame, .poll = poll, .refresh = count_idle_tuples};

}  // namespace

const Runtime* find(bool line_buffer_output) {
  const char* (*version)() = nullptr;
  if (!look_up(RTLD_DEFAULT, "Py_GetVersion", version)) return nullptr;
  const Layout* layout = find_layout(version());
  if (layout == nullptr || !find_api() || !prepare_frames(*layout) || !hook_small_objects()) {
    declare(wire::Limitation::kUnsupportedPython);
    return nullptr;
  }
  g_minor_version = layout->minor_version;
  g_line_buffer_output = line_buffer_output;
  return &kPython;
}

}  // namespace ebbline::agent::python
