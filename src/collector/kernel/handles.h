// Counts one process's descriptors, threads, mappings and files in /dev/shm, as the kernel has
// them. The counts go into the segment, so that the agent's measurements carry them too.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "collector/kernel/proc_text.h"
#include "collector/mappings.h"
#include "collector/snapshots.h"
#include "wire/segment.h"

namespace ebbline::collector {

class Handles {
 public:
  using SiteChanged = std::function<void(model::Id site, unsigned tally, std::int64_t amount)>;

  Handles(int pid, wire::Segment& segment, SiteChanged site_changed);

  void descriptor_opened(int descriptor, Mappings::Sample sample);
  void shared_file_made(const std::string& name, std::optional<model::Id> site);
  void read(model::Microseconds age);
  // Adds the accounts, each with its limit.
  void describe(Accounts& accounts) const;

 private:
  // The line that made a handle, and how much of it has been booked to that line.
  struct Origin {
    std::optional<model::Id> site;
    std::int64_t weight = 1;
    std::int64_t booked = 0;
  };

  void book(Origin& origin, unsigned account, std::int64_t amount);
  void set(unsigned account, std::int64_t amount, std::int64_t blocks);
  void read_descriptors();
  std::int64_t read_mappings();
  void read_shared_files();

  int pid_;
  wire::Segment& segment_;
  SiteChanged site_changed_;
  Descriptor descriptor_folder_;
  Descriptor thread_folder_;
  std::map<int, Origin> descriptors_;
  std::map<std::string, Origin> shared_files_;
  std::int64_t listed_descriptors_ = 0;
  std::int64_t descriptor_limit_ = 0;
  std::int64_t thread_limit_ = 0;
  std::int64_t nameless_bytes_ = 0;
  std::int64_t nameless_files_ = 0;
  Pace descriptor_pace_;
  Pace mapping_pace_;
  Pace shared_file_pace_;
};

}  // namespace ebbline::collector
