#pragma once

#include <algorithm>
#include <thread>

#include "base/clock.h"

namespace hccl {

// Waits for something that wakes nobody, by calling `holds` every `period`. False if it is still false at the deadline,
// which may be Time::max(). It is called at least once, and may throw to end the wait.
template <class Predicate>
bool poll_until(Time deadline, Duration period, Predicate holds) {
  while (!holds()) {
    const Duration time = sleep_time_until(deadline);
    if (time == Duration::zero()) return false;
    std::this_thread::sleep_for(std::min(time, period));
  }
  return true;
}

}  // namespace hccl
