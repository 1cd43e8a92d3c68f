#include "analysis/linked_allocator.h"

#include <fmt/format.h>

#include <array>

namespace ebbline::analysis {
namespace {

struct Sign {
  std::string_view prefix;  // of a function
  const char* allocator;
};
constexpr std::array<Sign, 11> kSigns = {{{"_rjem_", "jemalloc"},
                                          {"je_", "jemalloc"},
                                          {"_mi_", "mimalloc"},
                                          {"mi_", "mimalloc"},
                                          {"snmalloc::", "snmalloc"},
                                          {"tcmalloc::", "tcmalloc"},
                                          {"_rpmalloc_", "rpmalloc"},
                                          {"__rust_alloc", "a global allocator"},
                                          {"__rust_realloc", "a global allocator"},
                                          {"__rustc::__rust_", "a global allocator"},
                                          {"alloc::raw_vec::", "a global allocator"}}};

}  // namespace

std::optional<std::string> find_linked_allocator(const model::Recording& recording,
                                                 const model::Process& process) {
  for (const model::Snapshot& snapshot : process.snapshots) {
    for (const auto [gauge, amount] : snapshot.levels) {
      const auto site = recording.sites.find(gauge - model::kFirstSiteGauge);
      if (site == recording.sites.end() || site->second.size_class != model::kMappedClass) continue;
      for (const model::Id id : recording.stacks.at(site->second.stack)) {
        const model::Frame& frame = recording.frames.at(id);
        const bool implements_it = frame.function.find("GlobalAlloc>::") != std::string::npos;
        for (const Sign& sign : kSigns) {
          if (frame.managed || (!frame.function.starts_with(sign.prefix) && !implements_it))
            continue;
          return fmt::format("{} in {}", implements_it ? kSigns.back().allocator : sign.allocator,
                             model::base_name(frame.library));
        }
      }
    }
  }
  return std::nullopt;
}

void note_linked_allocator(const model::Recording& recording, const model::Process& process,
                           Results& results) {
  const auto allocator = find_linked_allocator(recording, process);
  if (!allocator || (process.gaps & model::kOwnAllocator) != 0) return;
  results.blind_spots.push_back(fmt::format(
      "{} has an allocator of its own ({}), so its blocks were seen only as whole mappings",
      name_of(process), *allocator));
}

}  // namespace ebbline::analysis
