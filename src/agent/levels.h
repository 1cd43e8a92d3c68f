// Sends the exact counts of this instant, as changes against those sent last.
#pragma once

#include <cstdint>

#include "wire/ring.h"

namespace ebbline::agent {

// The record is `header`, then a ClassLevel for each class that changed. Returns false if the
// ring is full, or another thread is sending.
bool send_levels(wire::RecordKind kind, std::uint32_t tag, wire::Bytes header);

// Sends the counts if the heap is at a new high, which may be over before the collector looks.
void announce_heap_if_high();
// Sends them in any case.
void announce_high();

// On the host and on devices, in use. Any thread may call it at any time.
std::int64_t live_bytes();

void reset_levels();

}  // namespace ebbline::agent
