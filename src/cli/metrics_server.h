// Answers `GET /metrics`, and nothing else. It never waits for a client.
#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "collector/descriptor.h"

namespace ebbline::cli {

class MetricsServer {
 public:
  // `address` is numeric, and port 0 takes a free one. Throws Error if it cannot listen.
  MetricsServer(const std::string& address, int port);

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  [[nodiscard]] const std::string& url() const { return url_; }

  // What to poll before the next call of serve().
  [[nodiscard]] std::vector<pollfd> waits() const;
  // `metrics` gives nothing where it has none to give.
  void serve(const std::function<std::string()>& metrics);

 private:
  struct Client {
    collector::Descriptor socket;
    std::chrono::steady_clock::time_point deadline;
    std::string request;
    std::string unsent;
  };

  static bool advance(Client& client, const std::function<std::string()>& metrics);

  collector::Descriptor socket_;
  std::string url_;
  std::list<Client> clients_;  // the oldest first
};

}  // namespace ebbline::cli
