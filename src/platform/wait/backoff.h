#pragma once

#include <sched.h>

#include <algorithm>

#include "platform/wait/doorbell.h"

namespace hccl::platform {

// How the data path waits: spin, then yield, then sleep. It counts turns, so a short wait reads no clock.
class Backoff {
 public:
  // Spinning would keep the awaited rank off a CPU that it shares with this one.
  explicit Backoff(bool may_spin) : first_turn_(may_spin ? 0 : kSpins), turn_(first_turn_) {}

  void reset() { turn_ = first_turn_; }

  bool is_spinning() const { return turn_ < kSpins; }

  // How often to poll for a message in one turn. A tight loop on the link itself sees it soonest.
  unsigned polls() const { return turn_ < kSpins ? kPollsPerSpin : 1; }

  // False once it is time to sleep.
  bool pause() {
    if (turn_ >= kSpins + kYields) return false;
    ++turn_;
    if (turn_ <= kSpins) return true;
    sched_yield();
    if ((turn_ - kSpins) % kYieldsBetweenClockReads == 0) limit_yielding();
    return true;
  }

 private:
  static constexpr unsigned kSpins = 24;
  static constexpr unsigned kPollsPerSpin = 1024;
  static constexpr unsigned kYields = 1000;
  static constexpr unsigned kYieldsBetweenClockReads = 16;
  static constexpr Duration kMaxYieldTime = std::chrono::milliseconds(100);

  // On a busy CPU each yield gives a whole time slice away, and timeouts are noticed only between sleeps.
  void limit_yielding() {
    const Time now = Clock::now();
    if (turn_ == kSpins + kYieldsBetweenClockReads) yielding_since_ = now;
    if (now - yielding_since_ > kMaxYieldTime) turn_ = kSpins + kYields;
  }

  unsigned first_turn_;
  unsigned turn_;
  Time yielding_since_;
};

// A device rings no doorbell, so it is polled. The pauses add a small part to however long the wait has been.
inline Duration poll_period(Duration waited) {
  return std::clamp<Duration>(waited / 16, std::chrono::microseconds(20), std::chrono::milliseconds(1));
}

// Sleeps for at most `timeout`, unless `find_work` finds some.
//
// A sender publishes and then checks for sleepers with no fence between, to keep its path short. So it can miss a
// sleeper that arms at that instant while the sleeper misses its message. The brief first sleep closes that gap.
template <class FindWork>
void sleep_unless_ready(std::span<Doorbell* const> doorbells, Duration timeout, FindWork find_work) {
  constexpr Duration kBrief = std::chrono::microseconds(200);
  for (Doorbell* doorbell : doorbells) doorbell->set_armed(true);
  for (const Duration time : {std::min(kBrief, timeout), timeout}) {
    if (find_work()) break;
    if (Doorbell::sleep(doorbells, time) || time == timeout) break;
  }
  for (Doorbell* doorbell : doorbells) doorbell->set_armed(false);
}

}  // namespace hccl::platform
