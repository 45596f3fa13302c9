#pragma once

#include <atomic>
#include <functional>

#include "base/clock.h"
#include "base/error.h"

namespace hccl {

// The deadline and the cancellation of a bootstrap's waits.
struct Deadline {
  static constexpr Duration kPollInterval = std::chrono::milliseconds(20);

  Time expiry;
  const std::atomic<bool>& aborted;
  std::function<void()> check{};  // throws if there is another reason to stop

  void throw_if_cancelled() const {
    if (aborted) throw Error(hcclInvalidUsage, "init was aborted");
    if (check) check();
  }

  // The same, and then gives the time at which to check again.
  Time check_and_next_poll() const {
    throw_if_cancelled();
    return Clock::now() + kPollInterval;
  }
};

}  // namespace hccl
