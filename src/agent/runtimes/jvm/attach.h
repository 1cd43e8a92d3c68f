// HotSpot. The agent joins it as it is created, so the job needs no option and sees none.
#pragma once

#include "agent/interpose/hook.h"

namespace ebbline::agent::jvm {

extern const Family kFamily;  // NOLINT(bugprone-dynamic-static-initializers)

}  // namespace ebbline::agent::jvm
