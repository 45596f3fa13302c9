#pragma once

#include <mutex>

#include "base/clock.h"
#include "base/priority.h"

namespace hccl {

// Shares one resource among priorities, slice by slice and by weight.
//
// Only the lighter work ever waits, so ranks cannot wait for each other's turns in a circle. And it waits only while
// the heavier work's latest slices can still be occupying the resource, so a call that is held up holds up no other.
class Arbiter {
 public:
  // Whether a slice may begin. If so, it is charged. `time` is how long it takes with the resource to itself.
  bool admit(Priority priority, size_t bytes, Duration time, Time now);
  // Its call has ended.
  void release(Priority priority);

 private:
  struct Claim {
    Time busy_until;     // if it had the resource to itself
    Time present_until;  // with a margin
    int64_t debt = 0;    // in bytes, which heavier work pays off as it advances
  };

  std::mutex mutex_;
  std::array<Claim, kPriorities.size()> claims_;
};

}  // namespace hccl
