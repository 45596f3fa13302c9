#include "engine/device/watchdog.h"

#include "base/process.h"
#include "engine/async/progress.h"

namespace hccl::engine {

std::shared_ptr<DeviceWatchdog> DeviceWatchdog::start(const std::shared_ptr<platform::KernelLauncher>& launcher) {
  struct Thread {
    ProgressEngine engine{"hccl-watchdog"};
  };
  auto watchdog = std::make_shared<DeviceWatchdog>(launcher);
  process_local<Thread>().engine.add_hook(watchdog);
  return watchdog;
}

void DeviceWatchdog::on_tick(Time /*now*/) noexcept {
  if (!is_armed_ || has_failed_) return;
  try {
    if (const std::shared_ptr<platform::KernelLauncher> launcher = launcher_.lock()) launcher->throw_if_device_failed();
  } catch (...) {
    failure_ = current_error();
    has_failed_ = true;
  }
}

}  // namespace hccl::engine
