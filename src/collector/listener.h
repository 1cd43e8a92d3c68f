// The socket at which agents hand over their segments.
#pragma once

#include <string>
#include <vector>

#include "collector/agent_feed.h"
#include "collector/descriptor.h"

namespace ebbline::collector {

class Listener {
 public:
  struct Arrival {
    int pid;
    SharedSegment segment;
  };

  // The socket is abstract, so it needs no writable folder and leaves nothing behind.
  Listener();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

  // Never waits.
  std::vector<Arrival> take_arrivals();

 private:
  std::string name_;
  Descriptor socket_;
  std::vector<std::pair<int, Descriptor>> connected_;  // their segment has not come yet
};

}  // namespace ebbline::collector
