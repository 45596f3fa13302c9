#include "base/log_limiter.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

namespace hccl {
namespace {

constexpr size_t kMaxLineKinds = 1024;

size_t kind_of_line(std::string_view text) {
  std::string pattern;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    if (word.find_first_of("0123456789") == std::string_view::npos) pattern += word;
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return std::hash<std::string>()(pattern);
}

}  // namespace

std::optional<size_t> LogLimiter::admit(std::string_view text, Time now) {
  const size_t kind = kind_of_line(text);
  const LockGuard lock(mutex_);
  if (buckets_.size() >= kMaxLineKinds && !buckets_.contains(kind)) {
    buckets_.erase(std::ranges::min_element(buckets_, {}, [](const auto& entry) { return entry.second.full_at; }));
  }
  Bucket& bucket = buckets_.try_emplace(kind, Bucket{now}).first->second;
  const Time full_at = std::max(bucket.full_at, now) + kRefillPeriod;
  if (full_at > now + kMaxBurst * kRefillPeriod) {
    ++bucket.suppressed;
    return std::nullopt;
  }
  bucket.full_at = full_at;
  return std::exchange(bucket.suppressed, 0);
}

}  // namespace hccl
