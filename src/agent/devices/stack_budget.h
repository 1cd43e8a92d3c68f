// Decides which device allocations get a stack.
#pragma once

#include "agent/devices/ledger.h"

namespace ebbline::agent {

// Every holding passes through both, so that the sizes which pile up are known.
Sample sample_holding(const Holding& holding);
void forget_holding(const Holding& holding);

void reset_stack_budget();

}  // namespace ebbline::agent
