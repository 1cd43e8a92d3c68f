// The device limit and the headroom. A back end puts each request to its driver through a gate.
#pragma once

#include <cstdint>
#include <optional>

#include "agent/guard/pressure.h"
#include "agent/guard/shares.h"

namespace ebbline::agent::guard {

// What a back end can do for the policy. Either may be null.
struct Driver {
  // What the device really has free.
  std::optional<std::int64_t> (*free_bytes)(Account account) = nullptr;
  // Gives back what the driver's own pools keep idle, as it would before it failed.
  void (*trim)() = nullptr;
};

// Holds the bytes for this request while it lives, so book them before it ends.
class Gate {
 public:
  Gate(Account account, std::int64_t bytes, Driver driver = {})
      : account_(account), bytes_(bytes), driver_(driver) {}
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    if (held_in_ != nullptr) held_in_->pending.fetch_sub(bytes_);
  }

  // Returns `refusal` if the request does not fit, and otherwise what `call` returns. Where either
  // refuses, it is tried once more if a collection is allowed and safe.
  template <typename Result, typename Call>
  Result pass(Result refusal, Call call) {
    if (g_board == nullptr || account_ == kNoAccount) return call();
    Result result = admit() ? call() : refusal;
    if (result == refusal && relieve_for(bytes_)) result = admit() ? call() : refusal;
    if (result == refusal && verdict_ != Verdict::kAdmitted) count_refusal();
    return result;
  }

  // Once a pool of the driver's has grown, perhaps by more than was asked, and that is booked.
  // True counts as a refusal.
  bool has_overrun();

 private:
  enum class Verdict : std::uint8_t { kAdmitted, kOverLimit, kInHeadroom };

  bool admit();
  Verdict judge(const Place& place);
  void count_refusal() const;

  Account account_;
  std::int64_t bytes_;
  Driver driver_;
  wire::Board::Share* held_in_ = nullptr;
  Verdict verdict_ = Verdict::kAdmitted;
};

// What a query about the device should tell the caller. Empty where nothing is limited.
struct Allowed {
  std::int64_t total;
  std::int64_t free;
};
std::optional<Allowed> allowed_on(Account account, std::optional<std::int64_t> really_free);

}  // namespace ebbline::agent::guard
