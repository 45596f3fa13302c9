#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>

#include "base/clock.h"
#include "base/mutex.h"

namespace hccl {

// Limits the rate of repeated log lines, with a token bucket for each kind. Two lines are of one kind if they differ
// only in words that contain digits, such as ranks, counts and addresses. Any thread may use it.
class LogLimiter {
 public:
  static constexpr int kMaxBurst = 20;
  static constexpr Duration kRefillPeriod = std::chrono::seconds(5);

  // Nothing if the line is to be dropped. Otherwise, how many of its kind were dropped since the last one.
  std::optional<size_t> admit(std::string_view text, Time now);

 private:
  struct Bucket {
    Time full_at;
    size_t suppressed = 0;
  };

  Mutex mutex_;
  std::map<size_t, Bucket> buckets_ GUARDED_BY(mutex_);
};

}  // namespace hccl
