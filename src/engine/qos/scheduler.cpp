#include "engine/qos/scheduler.h"

#include <algorithm>
#include <cassert>

namespace hccl::engine {

void QosScheduler::join(Priority priority) {
  const LockGuard lock(mutex_);
  ++states_[static_cast<size_t>(priority)].calls;
}

void QosScheduler::leave(Priority priority) {
  const LockGuard lock(mutex_);
  PriorityState& own = states_[static_cast<size_t>(priority)];
  assert(own.calls > 0);
  --own.calls;
  if (own.calls > 0) return;
  own.busy_until = {};
  own.active_until = {};
  own.last_bytes = 0;
}

// The priority stays active for a margin beyond the slice's best time, because slices come in bursts, and the link or
// the CPU may be slower than the topology says.
void QosScheduler::PriorityState::extend(const Slice& slice, Time now) {
  constexpr int kMarginInSlices = 3;
  constexpr Duration kMaxBacklogTime = std::chrono::milliseconds(50);
  constexpr double kMaxIntervalSeconds = 0.02;  // beyond that, it has been held up
  if (last_bytes >= kMinScheduledBytes) {
    const double sample = std::min(to_seconds(now - last_slice), kMaxIntervalSeconds) / static_cast<double>(last_bytes);
    seconds_per_byte = std::max(sample, seconds_per_byte * 0.875);
  }
  last_slice = now;
  last_bytes = slice.bytes;
  const Duration measured =
      from_seconds(std::min(seconds_per_byte * static_cast<double>(slice.bytes), kMaxIntervalSeconds));
  busy_until = std::clamp(busy_until, now, now + kMaxBacklogTime) + slice.time;
  active_until = busy_until + kMarginInSlices * std::max(slice.time, measured);
}

bool QosScheduler::admit(const Slice& slice, Time now, Duration waited) {
  constexpr Duration kMaxThrottleWait = std::chrono::milliseconds(250);  // or its peers would take it for stalled
  const int64_t weight = info(slice.priority).weight;
  const auto size = static_cast<int64_t>(slice.bytes);
  const LockGuard lock(mutex_);
  PriorityState& own = states_[static_cast<size_t>(slice.priority)];
  bool is_higher_active = false;
  for (size_t other = 0; other < states_.size(); ++other) {
    is_higher_active |= kPriorities[other].weight > weight && states_[other].active_until > now;
  }
  if (is_higher_active) {
    if (own.debt > 0 && waited < kMaxThrottleWait) return false;
    own.debt = std::min<int64_t>(own.debt, 0) + size;
  } else {
    for (size_t other = 0; other < states_.size(); ++other) {
      if (kPriorities[other].weight >= weight) continue;
      const int64_t share = size * kPriorities[other].weight / weight + 1;
      states_[other].debt = std::max(-size, states_[other].debt - share);
    }
  }
  own.extend(slice, now);
  return true;
}

}  // namespace hccl::engine
