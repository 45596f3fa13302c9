#pragma once

#include <atomic>
#include <condition_variable>
#include <optional>

#include "base/clock.h"
#include "base/error.h"
#include "base/mutex.h"

namespace hccl::hixl {

constexpr Duration kForEver = Duration::max();

// False if `holds` is still false after `timeout`. It is exempt from the analysis for the same reason as wait_until().
template <class Condition>
bool await(std::condition_variable& changed, UniqueLock& lock, Duration timeout,
           Condition holds) NO_THREAD_SAFETY_ANALYSIS {
  if (timeout == Duration::zero()) return holds();
  if (timeout != kForEver) return wait_until(changed, lock, Clock::now() + timeout, holds);
  changed.wait(lock, holds);
  return true;
}

// The object behind a hixlTransfer_t: the completion of one or more RMA requests.
class Completion {
 public:
  explicit Completion(size_t requests) : pending_(requests) {}

  void complete_one(const Error* failure) noexcept {
    const LockGuard lock(mutex_);
    if (failure && !failure_) failure_ = *failure;
    --pending_;
    if (pending_ == 0) changed_.notify_all();
  }

  // False unless all have ended in time. Once they have, it throws the first failure, if there is one.
  bool await(Duration timeout) {
    UniqueLock lock(mutex_);
    if (!hixl::await(changed_, lock, timeout, [&]() REQUIRES(mutex_) { return pending_ == 0; })) return false;
    if (failure_) throw Error(*failure_);
    return true;
  }

  std::string response;  // of an RPC, once it has completed
  std::atomic<bool> has_shown_failure{false};

 private:
  Mutex mutex_;
  std::condition_variable changed_;
  size_t pending_ GUARDED_BY(mutex_);
  std::optional<Error> failure_ GUARDED_BY(mutex_);
};

}  // namespace hccl::hixl
