#pragma once

#include "platform/link/link.h"
#include "platform/wait/doorbell.h"

namespace hccl::engine {

// Work with no set end, which a ProgressEngine's thread advances until it says that it is done.
class ProgressHook {
 public:
  // How often it must be polled while it is blocked.
  enum class PollMode : uint8_t {
    kOnDoorbell,  // until its doorbell rings
    kOnTick,
    kBusyPoll,
    // Only every kPeriodicPollInterval: its peer is busy, and would only lose time by ringing the doorbell.
    kPeriodicPoll,
  };
  static constexpr Duration kPeriodicPollInterval = std::chrono::microseconds(500);

  virtual ~ProgressHook() = default;

  virtual platform::Progress advance() noexcept = 0;
  // About every kWatchdogPeriod.
  virtual void on_tick(Time now) noexcept = 0;
  virtual PollMode poll_mode() noexcept = 0;
  virtual platform::Doorbell* doorbell() noexcept { return nullptr; }
  // After it is done, once the thread has let go of its doorbell.
  virtual void on_release() noexcept {}
};

}  // namespace hccl::engine
