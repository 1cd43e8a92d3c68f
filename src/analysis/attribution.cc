#include "analysis/attribution.h"

#include <algorithm>
#include <array>
#include <map>

namespace ebbline::analysis {
namespace {

// A line that only its samples speak for needs this share, or a tenth of it if they keep rising.
constexpr double kTellingShare = 0.2;
// Growth below this many bytes a step, beside a far larger leak, is the container that holds it.
constexpr double kContainerRate = 128;

using ByClass = std::array<double, model::kSizeClasses>;

// The sites that are one mistake.
struct Group {
  std::optional<Blame> blame;  // of its largest site
  double largest_site = 0;
  bool keeps_graph = false;
  std::vector<model::Frame> other_sites;
  Series sampled;  // scaled to the exact counts
  Series unscaled;
  ByClass class_rates{};
  double rate = 0;
};

struct GrowingSite {
  model::Site site;
  Series series;
  double rate;
};

// Scales each class's samples so that they add up to the exact growth of that class.
std::vector<Group> group_sites(const History& history, const ByClass& exact, Span span) {
  std::vector<GrowingSite> sites;
  ByClass sampled{};
  for (const model::Id id : history.sites()) {
    Series series = history.gauge(model::kFirstSiteGauge + id);
    const model::Site site = history.recording().sites.at(id);
    const double rate = history.floor_of(series).rate(span);
    sampled.at(site.size_class) += rate;
    sites.push_back({.site = site, .series = std::move(series), .rate = rate});
  }
  // A buffer that grows moves from class to class, so a stack counts in all of its classes.
  std::map<model::Id, Group> by_stack;
  for (const auto& [site, series, rate] : sites) {
    if (rate <= 0 || exact.at(site.size_class) <= 0) continue;
    Group& group = by_stack[site.stack];
    group.sampled = group.unscaled = history.zeroes();
  }
  for (const auto& [site, series, rate] : sites) {
    const auto group = by_stack.find(site.stack);
    if (group == by_stack.end()) continue;
    const double scale = rate > 0 ? exact.at(site.size_class) / sampled.at(site.size_class) : 1;
    add_to(group->second.sampled, series, scale);
    add_to(group->second.unscaled, series);
    group->second.class_rates.at(site.size_class) += scale * rate;
    group->second.largest_site += scale * rate;
  }
  std::vector<Group> groups;
  for (auto& [stack, group] : by_stack) {
    group.blame = blame(history.recording(), history.process(), stack);
    group.keeps_graph = group.blame->is_graph_node;
    groups.push_back(std::move(group));
  }
  Group unsampled;
  unsampled.sampled = unsampled.unscaled = history.zeroes();
  for (unsigned size_class = 0; size_class < model::kSizeClasses; ++size_class) {
    if (sampled.at(size_class) > 0 || exact.at(size_class) <= 0) continue;
    unsampled.class_rates.at(size_class) = exact.at(size_class);
    add_to(unsampled.sampled, history.gauge(model::bytes_gauge(size_class)));
  }
  std::ranges::stable_sort(groups, std::greater(), &Group::largest_site);
  groups.push_back(std::move(unsampled));
  return groups;
}

void absorb(Group& into, const Group& group) {
  add_to(into.sampled, group.sampled);
  add_to(into.unscaled, group.unscaled);
  std::ranges::transform(into.class_rates, group.class_rates, into.class_rates.begin(),
                         std::plus());
  into.keeps_graph |= group.keeps_graph;
  into.rate += group.rate;
  if (!group.blame || !into.blame || group.blame->own_frames.empty()) return;
  const model::Frame& site = group.blame->own_frames[0];
  const std::vector<model::Frame>& own = into.blame->own_frames;
  if ((own.empty() || own[0] != site) && std::ranges::count(into.other_sites, site) == 0) {
    into.other_sites.push_back(site);
  }
}

// Folds each group into the first earlier one that `belong` pairs it with.
template <typename Belong>
void merge(std::vector<Group>& groups, Belong belong) {
  std::vector<Group> merged;
  for (Group& group : groups) {
    const auto into = std::ranges::find_if(merged, [&](const Group& earlier) {
      return earlier.blame && group.blame && belong(earlier, group);
    });
    if (into != merged.end()) {
      absorb(*into, group);
    } else {
      merged.push_back(std::move(group));
    }
  }
  groups = std::move(merged);
}

bool in_same_function(const Blame& one, const Blame& other) {
  return !one.own_frames.empty() && !other.own_frames.empty() &&
         one.own_frames[0].file == other.own_frames[0].file &&
         one.own_frames[0].function == other.own_frames[0].function;
}

std::vector<Group> find_mistakes(const History& history, const ByClass& exact, Span span) {
  std::vector<Group> groups = group_sites(history, exact, span);
  merge(groups,
        [](const Group& one, const Group& other) { return one.blame->key == other.blame->key; });
  for (Group& group : groups) group.rate = history.floor_of(group.sampled).rate(span);
  std::erase_if(groups, [](const Group& group) { return group.rate <= 0; });
  std::ranges::stable_sort(groups, std::greater(), &Group::rate);

  // A kept graph holds the tensors of every line that took part, its inputs too.
  if (std::ranges::any_of(groups, &Group::keeps_graph)) {
    merge(groups, [](const Group& one, const Group& other) {
      return one.blame->is_tensor && other.blame->is_tensor;
    });
  }
  merge(groups, [](const Group& large, const Group& small) {
    return small.rate < kContainerRate && small.rate < 0.1 * large.rate &&
           in_same_function(*large.blame, *small.blame);
  });
  std::ranges::stable_sort(groups, std::greater(), &Group::rate);
  return groups;
}

// The exact counts of the classes that this group has to itself, if those are nearly all of it.
std::optional<Series> exact_series(const History& history, const Group& group, const ByClass& exact,
                                   Span span) {
  Series series = history.zeroes();
  double owned = 0;
  for (unsigned size_class = 0; size_class < model::kSizeClasses; ++size_class) {
    const double rate = group.class_rates.at(size_class);
    if (rate <= 0 || rate < 0.9 * exact.at(size_class)) continue;
    owned += rate;
    add_to(series, history.gauge(model::bytes_gauge(size_class)));
  }
  // A buffer that grows enters its last class with one jump, which says nothing of its history.
  const Floor floor = history.floor_of(series);
  const Series rates = floor.window_rates(span, 8);
  const bool moved_in = floor.level(span.first) ==
                            floor.level_at(floor.step(span.first) + (floor.length(span) / 8)) &&
                        std::ranges::max(rates) > 3 * median(rates);
  return owned >= 0.97 * group.rate && !moved_in ? std::optional(series) : std::nullopt;
}

double blocks_per_step(const History& history, const Group& group, const ByClass& exact,
                       Span span) {
  double blocks = 0;
  for (unsigned size_class = 0; size_class < model::kSizeClasses; ++size_class) {
    if (group.class_rates.at(size_class) <= 0) continue;
    blocks += history.floor_of(history.gauge(model::blocks_gauge(size_class))).rate(span) *
              group.class_rates.at(size_class) / exact.at(size_class);
  }
  return blocks;
}

void scale(Growth& growth, double factor) {
  growth.rate *= factor;
  growth.lowest_rate *= factor;
  growth.highest_rate *= factor;
  growth.latest_rate *= factor;
}

}  // namespace

std::vector<Culprit> attribute(const History& history, const std::vector<unsigned>& classes,
                               const Series& series, const Growth& growth, FindGrowth find) {
  const Span span = growth.measured;
  ByClass exact{};
  for (const unsigned size_class : classes) {
    exact.at(size_class) =
        history.floor_of(history.gauge(model::bytes_gauge(size_class))).rate(span);
  }
  const std::vector<Group> groups = find_mistakes(history, exact, span);
  double total = 0;
  for (const Group& group : groups) total += group.rate;

  std::vector<Culprit> culprits;
  std::vector<std::optional<Growth>> own_growths;
  double kept = 0;
  for (const Group& group : groups) {
    const std::optional<Series> own = exact_series(history, group, exact, span);
    const std::optional<Growth> own_growth = own ? find(history.floor_of(*own)) : std::nullopt;
    const double share = group.rate / total;
    const bool stands_alone =
        share >= kTellingShare ||
        (group.blame &&
         (own_growth || (share >= kTellingShare / 10 && find(history.floor_of(group.sampled)))));
    if (!stands_alone && !culprits.empty()) continue;
    kept += group.rate;
    own_growths.push_back(own_growth);
    culprits.push_back({.blame = group.blame,
                        .keeps_graph = group.keeps_graph,
                        .other_sites = group.other_sites,
                        .growth = growth,
                        .blocks_per_step = blocks_per_step(history, group, exact, span),
                        .series = own.value_or(group.sampled),
                        .samples = group.unscaled});
    scale(culprits.back().growth, group.rate);
  }
  if (culprits.empty()) return {{.growth = growth, .series = series}};
  if (culprits.size() == 1 && !own_growths[0]) culprits[0].series = series;
  for (std::size_t index = 0; index < culprits.size(); ++index) {
    scale(culprits[index].growth, 1 / kept);
    // Its own classes tell when it began, and give a rate that nothing else blurs.
    const std::optional<Growth>& own = own_growths[index];
    if (own && own->rate > 0.5 * culprits[index].growth.rate) culprits[index].growth = *own;
  }
  return culprits;
}

}  // namespace ebbline::analysis
