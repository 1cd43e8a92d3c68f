// What the probes say of one growth: whether a collection frees it, and what holds it.
#pragma once

#include <string>

#include "analysis/cause.h"

namespace ebbline::analysis {

// The full collections that fell within the history.
std::vector<const model::Probe*> collections_in(const History& history);

// Takes out of `culprit` what the garbage findings in `results` explain. Returns false if that is
// all of it.
bool survives_collection(const Results& results, const std::string& memory, Culprit& culprit);

// Says that a collection was tried and did not help, or why none was.
void add_collection_evidence(const History& history, Span span, Observation& observation);

void find_holder(const History& history, Observation& observation);

}  // namespace ebbline::analysis
