#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/mutex.h"

namespace hccl::control {

// The communicators that one rank's communicator was made from. Recovery needs every survivor, so it must end the calls
// that keep one busy on a communicator made from the old one.
//
// A child comes from a split or a subset, and fails when any of its ancestors is recovered. A successor comes from a
// shrink, a grow or a recovery. It may already be the repaired form of such a child, so it and its own children fail
// only if a call on them waits for a rank that in turn waits for the survivors.
class Lineage {
 public:
  enum class Relation : uint8_t { kChild, kSuccessor };

  // While it exists, this rank waits for the other survivors to join a recovery or a shrink.
  class AwaitingSurvivors {
   public:
    explicit AwaitingSurvivors(const Lineage& lineage) : waits_(*lineage.waits_) { ++waits_; }
    ~AwaitingSurvivors() { --waits_; }
    AwaitingSurvivors(const AwaitingSurvivors&) = delete;
    AwaitingSurvivors& operator=(const AwaitingSurvivors&) = delete;

   private:
    std::atomic<int>& waits_;
  };

  // Called once, before the program has the new communicator.
  void derive_from(const Lineage& origin, Relation relation);

  // Follows only kChild relations. The communicators in between may have been destroyed.
  bool descends_from(const Lineage& ancestor) const;
  bool has_ancestor_awaiting_survivors() const;

 private:
  struct Ancestor {
    std::weak_ptr<std::atomic<int>> waits;  // also identifies it
    Relation relation;
  };

  const std::shared_ptr<std::atomic<int>> waits_ = std::make_shared<std::atomic<int>>(0);
  mutable Mutex mutex_;
  std::vector<Ancestor> ancestors_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
