#pragma once

#include "base/clock.h"
#include "base/mutex.h"
#include "base/priority.h"

namespace hccl::engine {

// The QoS scheduler: shares one resource among priorities by weight, slice by slice. It is a weighted deficit scheduler
// with no queue and no thread. Each call's QosThrottle asks admit() before every slice, on that call's driving thread,
// and asks again later if it is refused. A process has one for the network and one for the progress thread (see
// QosClass).
//
// A priority is active while its latest slices can still be occupying the resource. Each priority has a debt in bytes:
//
//   a higher priority is active   own debt   admit()
//   no                            any        admits, and pays off each lower priority's debt by
//                                            bytes * its weight / own weight
//   yes                           <= 0       admits, and adds the slice's bytes to the debt
//   yes                           > 0        refuses, until the call has waited kMaxThrottleWait
//
// Only the lower priority ever waits, so the schedulers of different ranks cannot make them wait in a cycle. And a call
// that is blocked on a peer soon ceases to be active, so it holds up no other.
class QosScheduler {
 public:
  // A shorter slice ends before scheduling it could pay.
  static constexpr size_t kMinScheduledBytes = 16 << 10;

  struct Slice {
    Priority priority;
    size_t bytes;
    Duration time;  // at best
  };

  // These bracket a call's slices. A priority ceases to be active when its last call leaves.
  void join(Priority priority);
  void leave(Priority priority);

  // Whether the slice may begin. If so, it is charged. `waited` is the time since its first refusal.
  bool admit(const Slice& slice, Time now, Duration waited = {});

 private:
  struct PriorityState {
    void extend(const Slice& slice, Time now);

    int calls = 0;
    int64_t debt = 0;   // in bytes, which higher priorities pay off as they advance
    Time busy_until;    // at best
    Time active_until;  // with a margin
    Time last_slice;
    size_t last_bytes = 0;
    double seconds_per_byte = 0;  // as measured
  };

  Mutex mutex_;
  std::array<PriorityState, kPriorities.size()> states_ GUARDED_BY(mutex_);
};

}  // namespace hccl::engine
