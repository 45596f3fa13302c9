#include "engine/arbiter.h"

#include <algorithm>

namespace hccl {

bool Arbiter::admit(Priority priority, size_t bytes, Duration time, Time now) {
  // Slices come in bursts, and take longer beside other work.
  constexpr int kMarginInSlices = 3;
  constexpr Duration kLongestBacklog = std::chrono::milliseconds(50);
  const auto level = static_cast<size_t>(priority);
  const auto size = static_cast<int64_t>(bytes);
  const std::lock_guard lock(mutex_);
  Claim& own = claims_[level];
  const auto is_present = [&](const Claim& claim) { return claim.present_until > now; };
  if (std::any_of(claims_.begin() + level + 1, claims_.end(), is_present)) {
    if (own.debt > 0) return false;
    own.debt += size;
  } else {
    for (size_t lighter = 0; lighter < level; ++lighter) {
      const int64_t share = size * kPriorities[lighter].weight / info(priority).weight + 1;
      claims_[lighter].debt = std::max(-size, claims_[lighter].debt - share);
    }
  }
  own.busy_until = std::clamp(own.busy_until, now, now + kLongestBacklog) + time;
  own.present_until = own.busy_until + kMarginInSlices * time;
  return true;
}

void Arbiter::release(Priority priority) {
  const std::lock_guard lock(mutex_);
  Claim& own = claims_[static_cast<size_t>(priority)];
  own.busy_until = own.present_until = {};
}

}  // namespace hccl
