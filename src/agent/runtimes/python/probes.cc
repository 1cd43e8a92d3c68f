#include "agent/runtimes/python/probes.h"

#include <algorithm>
#include <string_view>

#include "agent/devices/devices.h"
#include "agent/devices/ledger.h"
#include "agent/levels.h"
#include "agent/runtimes/probe_budget.h"
#include "agent/runtimes/python/frames.h"
#include "agent/runtimes/python/heap_search.h"
#include "agent/runtimes/runtime.h"
#include "agent/session.h"
#include "agent/waiting.h"
#include "wire/clock.h"

namespace ebbline::agent::python {
namespace {

// The GIL guards all but the flag.
Object* g_probe;
std::int64_t g_deadline_ns;
Waiting* g_waiting;  // during a probe
std::int64_t g_next_excuse_ns;
wire::ProbeRecord g_result;
std::array<char, 1024> g_texts;
std::atomic<bool> g_is_requested;

// A collection in a forked child would run the finalizers of its parent's objects.
bool is_wanted() {
  return watching() && g_segment->probe_wanted.load(std::memory_order_relaxed) &&
         !g_segment->is_forked;
}

wire::Bytes join_texts(std::initializer_list<std::string_view> texts) {
  char* end = g_texts.data();
  for (const std::string_view text : texts) {
    end =
        std::copy_n(text.begin(), std::min(text.size(), (g_texts.size() / texts.size()) - 1), end);
    *end++ = '\0';
  }
  return std::as_bytes(std::span(g_texts.data(), end));
}

Object* set_probe(Object* /*module*/, Object* arguments) {
  Object* function = nullptr;
  if (g_api.parse(arguments, "O", &function) == 0) return nullptr;
  g_probe = g_api.build_value("O", function);
  if (watching()) g_segment->can_be_probed.store(true);
  return none();
}

Object* time_collection(Object* /*module*/, Object* arguments) {
  const char* phase = nullptr;
  Object* details = nullptr;
  if (g_api.parse(arguments, "sO", &phase, &details) == 0) return nullptr;
  std::strcmp(phase, "start") == 0 ? collection_began() : collection_ended();
  return none();
}

void excuse_waiting() {
  const std::int64_t waited = g_waiting->since_last();
  g_deadline_ns += waited;
  spend_probe_time(-waited);
  g_next_excuse_ns = wire::now_ns() + wire::kMillisecond;
}

Object* seconds_left(Object* /*module*/, Object* /*arguments*/) {
  if (g_waiting != nullptr && wire::now_ns() >= g_next_excuse_ns) excuse_waiting();
  return g_api.build_value("d",
                           static_cast<double>(g_deadline_ns - wire::now_ns()) / wire::kSecond);
}

Object* report_collection(Object* /*module*/, Object* arguments) {
  int outcome = 0;
  long objects = 0;
  const char* types = nullptr;
  if (g_api.parse(arguments, "ils", &outcome, &objects, &types) == 0) return nullptr;
  g_result = {.objects = objects, .outcome = static_cast<wire::ProbeOutcome>(outcome)};
  g_segment->ring.push(wire::Urgency::kOptional, wire::RecordKind::kGarbageTypes, 0,
                       join_texts({types}));
  return none();
}

Object* report_holder(Object* /*module*/, Object* arguments) {
  wire::HolderRecord holder{};
  int slot = 0;
  int is_opaque = 0;
  std::array<const char*, 3> texts{};
  if (g_api.parse(arguments, "illllllpsss", &slot, &holder.bytes, &holder.items,
                  &holder.items_gained, &holder.nodes, &holder.nodes_gained, &holder.array_bytes,
                  &is_opaque, texts.data(), &texts[1], &texts[2]) == 0) {
    return nullptr;
  }
  holder.is_opaque = is_opaque != 0;
  g_segment->ring.push(wire::Urgency::kOptional, wire::RecordKind::kHolder,
                       slot >= 0 ? slot : wire::kNoSite, wire::bytes_of(holder),
                       join_texts({texts[0], texts[1], texts[2]}));
  return none();
}

Object* sample_at(Object* /*module*/, Object* arguments) {
  unsigned long long address = 0;
  if (g_api.parse(arguments, "K", &address) == 0) return nullptr;
  const auto sample = find_any_sample(address);
  return sample ? g_api.build_value("(Ik)", sample->slot, sample->weight_bytes) : none();
}

Object* local_at(Object* /*module*/, Object* arguments) {
  Object* frame = nullptr;
  unsigned long index = 0;
  if (g_api.parse(arguments, "Ok", &frame, &index) == 0) return nullptr;
  void* local = read_local(frame, index);
  return local != nullptr ? g_api.build_value("O", local) : none();
}

// Moves the list's objects to the youngest generation, and empties it, with no collection between.
Object* make_young(Object* /*module*/, Object* arguments) {
  Object* list = nullptr;
  if (g_api.parse(arguments, "O", &list) == 0) return nullptr;
  for (Object* object : items_of(list)) {
    if (g_api.is_tracked(object) == 0) continue;
    g_api.untrack(object);
    g_api.track(object);
  }
  return g_api.set_slice(list, 0, static_cast<long>(items_of(list).size()), nullptr) == 0 ? none()
                                                                                          : nullptr;
}

// Unlike `vars`, this passes over a property of that name.
Object* instance_dict(Object* /*module*/, Object* arguments) {
  Object* instance = nullptr;
  if (g_api.parse(arguments, "O", &instance) == 0) return nullptr;
  if (Object* dict = g_api.instance_dict(instance, nullptr)) return dict;
  g_api.clear_error();
  return none();
}

constinit std::array g_methods = {
    Method{"set_probe", set_probe},         Method{"time_collection", time_collection},
    Method{"seconds_left", seconds_left},   Method{"report_collection", report_collection},
    Method{"report_holder", report_holder}, Method{"sample_at", sample_at},
    Method{"make_young", make_young},       Method{"local_at", local_at},
    Method{"instance_dict", instance_dict}, Method{"search_heap", search_heap}};

int run_requested_probe(void* /*unused*/) {
  g_is_requested.store(false);
  return probe_if_wanted();
}

}  // namespace

std::span<Method> probe_methods() { return g_methods; }

int probe_if_wanted() {
  if (!is_wanted() || g_probe == nullptr || is_collecting() || is_device_capturing() ||
      !interpreter_is_readable() || g_segment->is_being_probed.exchange(true)) {
    return 0;
  }
  const std::int64_t start = wire::now_ns();
  int status = 0;
  refresh_runtime();
  if (send_levels(wire::RecordKind::kProbeStart, 0, wire::bytes_of(start))) {
    g_segment->probe_wanted.store(false);
    g_deadline_ns = start + probe_time_left();
    g_result = {.outcome = wire::ProbeOutcome::kTooSlow};
    Waiting waiting;
    g_waiting = &waiting;
    Object* result = g_deadline_ns > start ? g_api.call(g_probe) : none();
    excuse_waiting();
    g_waiting = nullptr;
    status = result != nullptr ? 0 : -1;
    g_api.release(result);
    refresh_runtime();
    g_result.time_ns = wire::now_ns();
    spend_probe_time(g_result.time_ns - start);
    send_levels(wire::RecordKind::kProbeEnd, 0, wire::bytes_of(g_result));
  }
  g_segment->is_being_probed.store(false);
  return status;
}

void request_probe_if_wanted(bool at_step) {
  if (!is_wanted() || (!at_step && g_segment->step_source.load() != wire::StepSource::kNone) ||
      !interpreter_is_readable() || g_is_requested.exchange(true)) {
    return;
  }
  if (g_api.add_pending_call(run_requested_probe, nullptr) != 0) g_is_requested.store(false);
}

}  // namespace ebbline::agent::python
