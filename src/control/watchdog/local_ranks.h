#pragma once

#include <vector>

#include "base/mutex.h"
#include "base/process.h"

namespace hccl::control {

class Watchdog;

// The ranks of all communicators in this process, for failures and deadlocks that cross from one communicator to
// another.
class LocalRanks {
 public:
  static void add(Watchdog& rank) {
    auto& self = process_local<LocalRanks>();
    const LockGuard lock(self.mutex_);
    self.ranks_.push_back(&rank);
  }

  // True if it was the last.
  static bool remove(Watchdog& rank) noexcept {
    auto& self = process_local<LocalRanks>();
    const LockGuard lock(self.mutex_);
    std::erase(self.ranks_, &rank);
    return self.ranks_.empty();
  }

  // No rank is destroyed meanwhile. The caller must hold no lock of a rank's.
  template <class Function>
  static void for_each(Function function) {
    auto& self = process_local<LocalRanks>();
    const LockGuard lock(self.mutex_);
    for (Watchdog* rank : self.ranks_) function(*rank);
  }

 private:
  Mutex mutex_;
  std::vector<Watchdog*> ranks_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
