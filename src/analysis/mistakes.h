// Groups the sampled sites of a history into mistakes, each with its share of the exact growth.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <set>
#include <vector>

#include "analysis/blame.h"
#include "analysis/history.h"

namespace ebbline::analysis {

using ByClass = std::array<double, model::kClasses>;

using Classes = std::bitset<model::kClasses>;

// The sites that are one mistake.
struct Group {
  std::optional<Blame> blame;  // of its largest stack
  std::set<std::string> keys;  // of all its stacks
  bool keeps_graph = false;
  std::vector<model::Frame> other_sites;
  Series sampled;  // scaled to the exact counts
  Series unscaled;
  ByClass class_rates{};
  double rate = 0;
};

// Looks at the sites of `classes`, which are all the host's or one account's. `exact` holds each
// class's counted rate over `span`. The largest comes first.
std::vector<Group> find_mistakes(const History& history, const Classes& classes,
                                 const ByClass& exact, Span span);

}  // namespace ebbline::analysis
