#include "cli/metrics_server.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "model/error.h"

namespace ebbline::cli {
namespace {

using collector::Descriptor;

constexpr std::size_t kMostClients = 32;
constexpr std::size_t kLongestRequest = 8192;
constexpr std::chrono::seconds kPatience(10);

std::string response(const char* status, const std::string& body, bool with_body = true) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "X-Content-Type-Options: nosniff\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, body.size(), with_body ? body : "");
}

std::string answer(std::string_view request, const std::function<std::string()>& metrics) {
  const bool is_get = request.starts_with("GET ");
  if (!is_get && !request.starts_with("HEAD "))
    return response("501 Not Implemented", "only GET is answered\n");
  request.remove_prefix(request.find(' ') + 1);
  if (request.substr(0, request.find_first_of(" ?\r\n")) != "/metrics")
    return response("404 Not Found", "the metrics are at /metrics\n", is_get);
  const std::string body = metrics();
  if (body.empty())
    return response("503 Service Unavailable", "the recording cannot be read\n", is_get);
  return response("200 OK", body, is_get);
}

}  // namespace

MetricsServer::MetricsServer(const std::string& address, int port) {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address == "localhost" ? "127.0.0.1" : address.c_str(),
                  std::to_string(port).c_str(), &wanted, &found) != 0) {
    throw Error(fmt::format("--metrics-address '{}': it is no IP address, as 0.0.0.0 and ::1 are",
                            address));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const std::string host = found->ai_family == AF_INET6 ? "[" + address + "]" : address;
  socket_ = Descriptor(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int yes = 1;
  if (!socket_ || setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(socket_.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(socket_.get(), kMostClients) != 0 ||
      getsockname(socket_.get(), found->ai_addr, &found->ai_addrlen) != 0) {
    throw_system_error(fmt::format("cannot serve metrics on {}:{}", host, port));
  }
  std::array<char, NI_MAXSERV> taken{};
  getnameinfo(found->ai_addr, found->ai_addrlen, nullptr, 0, taken.data(), taken.size(),
              NI_NUMERICSERV);
  url_ = fmt::format("http://{}:{}/metrics", host, taken.data());
}

std::vector<pollfd> MetricsServer::waits() const {
  std::vector<pollfd> waits{{.fd = socket_.get(), .events = POLLIN}};
  for (const Client& client : clients_) {
    waits.push_back({.fd = client.socket.get(),
                     .events = static_cast<short>(client.unsent.empty() ? POLLIN : POLLOUT)});
  }
  return waits;
}

// Returns false once the client is done with.
bool MetricsServer::advance(Client& client, const std::function<std::string()>& metrics) {
  if (std::chrono::steady_clock::now() > client.deadline) return false;
  if (client.unsent.empty()) {
    std::array<char, kLongestRequest> buffer{};
    const ssize_t size = recv(client.socket.get(), buffer.data(), buffer.size(), 0);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    client.request.append(buffer.data(), static_cast<std::size_t>(size));
    if (client.request.find("\n\r\n") == std::string::npos &&
        client.request.find("\n\n") == std::string::npos) {
      return client.request.size() < kLongestRequest;
    }
    client.unsent = answer(client.request, metrics);
  }
  const ssize_t size =
      send(client.socket.get(), client.unsent.data(), client.unsent.size(), MSG_NOSIGNAL);
  if (size < 0) return errno == EAGAIN;
  return !client.unsent.erase(0, static_cast<std::size_t>(size)).empty();
}

void MetricsServer::serve(const std::function<std::string()>& metrics) {
  for (std::size_t count = 0; count < kMostClients; ++count) {
    Descriptor socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) break;
    // Clients that say nothing must not keep out one that would.
    if (clients_.size() == kMostClients) clients_.pop_front();
    clients_.push_back(
        {.socket = std::move(socket), .deadline = std::chrono::steady_clock::now() + kPatience});
  }
  clients_.remove_if([&](Client& client) { return !advance(client, metrics); });
}

}  // namespace ebbline::cli
