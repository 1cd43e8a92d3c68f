// The part of the summary that says what filled each memory.
#pragma once

#include "model/diagnosis.h"
#include "report/page.h"

namespace ebbline::report {

// Unless `in_full`, peaks are left out for a job that ran well.
void print_memories(const model::Diagnosis& diagnosis, bool in_full, Page& page);

}  // namespace ebbline::report
