#pragma once

#include <optional>

#include "base/error.h"
#include "engine/async/progress_hook.h"
#include "platform/device/device.h"

namespace hccl::engine {

// Polls CUDA for device errors, because a kernel that has faulted reports nothing. CUDA can keep the polling thread
// waiting for a kernel that needs the progress thread, so the device watchdogs share a thread of their own.
class DeviceWatchdog final : public ProgressHook {
 public:
  // The watchdog ends when the launcher is destroyed.
  static std::shared_ptr<DeviceWatchdog> start(const std::shared_ptr<platform::KernelLauncher>& launcher);
  explicit DeviceWatchdog(const std::shared_ptr<platform::KernelLauncher>& launcher) : launcher_(launcher) {}

  // From any thread.
  void set_armed(bool is_armed) noexcept { is_armed_ = is_armed; }
  const Error* failure() const noexcept { return has_failed_ ? &*failure_ : nullptr; }

  platform::Progress advance() noexcept override {
    return launcher_.expired() ? platform::Progress::kDone : platform::Progress::kBlocked;
  }
  void on_tick(Time now) noexcept override;
  PollMode poll_mode() noexcept override { return PollMode::kOnTick; }

 private:
  std::weak_ptr<platform::KernelLauncher> launcher_;
  std::atomic<bool> is_armed_{false};
  std::optional<Error> failure_;  // set once, before `has_failed_`
  std::atomic<bool> has_failed_{false};
};

}  // namespace hccl::engine
