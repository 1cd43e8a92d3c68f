#include "agent/devices/devices.h"

#include "agent/devices/cuda/hooks.h"
#include "agent/devices/cuda/polling.h"
#include "agent/devices/ledger.h"
#include "agent/devices/opencl.h"
#include "agent/devices/pools/torch.h"

namespace ebbline::agent {

std::span<const Family* const> device_families() {
  static constexpr std::array kFamilies = {&cuda::kFamily, &opencl::kFamily, &torch::kFamily};
  return kFamilies;
}

void refresh_devices() { cuda::poll_at_step(); }

bool is_device_capturing() { return cuda::is_any_capturing(); }

void reset_devices() {
  reset_ledger();
  cuda::reset_polling();
}

}  // namespace ebbline::agent
