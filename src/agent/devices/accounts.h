// Opens the accounts in which device memory is counted.
#pragma once

#include <atomic>

#include "wire/account.h"

namespace ebbline::agent {

// The ledger ignores whatever is charged to kNoAccount.
using Account = unsigned;
inline constexpr Account kNoAccount = wire::kAccounts;

// Finds the account, or opens it. What other accounts know of the device is filled in.
Account open_account(wire::Device device, wire::Role role, const char* name);

const wire::AccountInfo& info_of(Account account);

// Page-locked host memory.
inline constexpr wire::Device kPinned{.memory = wire::Memory::kPinned, .in_host_ram = true};

// Remembers an account, to keep open_account() off a hot path.
class CachedAccount {
 public:
  template <typename Open>
  Account get(Open open) {
    if (!is_open()) successor_.store(open() + 1, std::memory_order_release);
    return successor_.load(std::memory_order_acquire) - 1;
  }
  [[nodiscard]] bool is_open() const { return successor_.load(std::memory_order_acquire) != 0; }
  void forget() { successor_.store(0); }

 private:
  std::atomic<unsigned> successor_;
};

// In a forked child, so that the numbers which the job holds keep their meaning.
void reopen_accounts();

}  // namespace ebbline::agent
