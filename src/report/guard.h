// The lines on what the guard did, and what that cost.
#pragma once

#include "model/diagnosis.h"
#include "report/page.h"

namespace ebbline::report {

void print_guard(const model::Diagnosis& diagnosis, Page& page);

}  // namespace ebbline::report
