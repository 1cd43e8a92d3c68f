// Points the agent's budget of stacks at the size classes whose floor is rising.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "model/recording.h"

namespace ebbline::control {

// Stacks a second for each size class. 0 leaves a class at its idle rate.
using Focus = std::array<std::uint16_t, model::kSizeClasses>;

// Quick to suspect: a wrong guess costs only its share of the budget.
Focus choose_focus(std::span<const model::Point> points);

}  // namespace ebbline::control
