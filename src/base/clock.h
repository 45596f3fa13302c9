#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>

#include "base/mutex.h"

namespace hccl {

// For traces and counters, which report real time.
using SteadyClock = std::chrono::steady_clock;
using Timestamp = SteadyClock::time_point;
using Duration = SteadyClock::duration;

// The clock of all timeouts. It stands still while the process is stopped or frozen, so its times mean nothing to
// another process.
//
// Linux does not report how long a process was stopped. So this clock follows the steady clock, but advances by at
// most kMaxStep between two readings by any threads. A thread that waits for a deadline must therefore read it at least
// every kMaxSleep, as `sleep_time_until`, `wait_until` and `poll_until` do.
struct Clock {
  using duration = Duration;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::time_point<Clock>;
  static constexpr bool is_steady = false;  // NOLINT(readability-identifier-naming): the standard's name

  static constexpr Duration kMaxSleep = std::chrono::milliseconds(250);
  static constexpr Duration kMaxStep = std::chrono::milliseconds(300);

  static time_point now() noexcept;
};

using Time = Clock::time_point;

// How long to sleep before checking `deadline` again. Zero once it has passed.
inline Duration sleep_time_until(Time deadline) noexcept {
  const Time now = Clock::now();
  return std::clamp(deadline, now, now + Clock::kMaxSleep) - now;
}

// False if `holds` is still false at the deadline. A condition variable's own timeouts count stopped time.
//
// The analysis cannot know that `lock` holds the mutex that `holds` requires.
template <class Predicate>
bool wait_until(std::condition_variable& changed, UniqueLock& lock, Time deadline,
                Predicate holds) NO_THREAD_SAFETY_ANALYSIS {
  while (!holds()) {
    const Duration time = sleep_time_until(deadline);
    if (time == Duration::zero()) return false;
    changed.wait_for(lock, time);
  }
  return true;
}

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

inline Duration from_seconds(double seconds) {
  constexpr double kCentury = 3e9;  // more would overflow a deadline
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds < kCentury ? seconds : kCentury));
}

}  // namespace hccl
