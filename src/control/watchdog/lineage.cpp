#include "control/watchdog/lineage.h"

#include <algorithm>

namespace hccl::control {

void Lineage::derive_from(const Lineage& origin, Relation relation) {
  std::vector<Ancestor> ancestors{{origin.waits_, relation}};
  {
    const LockGuard lock(origin.mutex_);
    for (const Ancestor& ancestor : origin.ancestors_) {
      if (ancestor.waits.expired()) continue;
      ancestors.push_back({ancestor.waits, relation == Relation::kChild ? ancestor.relation : Relation::kSuccessor});
    }
  }
  const LockGuard lock(mutex_);
  ancestors_ = std::move(ancestors);
}

bool Lineage::descends_from(const Lineage& ancestor) const {
  const LockGuard lock(mutex_);
  return std::ranges::any_of(ancestors_, [&](const Ancestor& own) {
    return own.relation == Relation::kChild && own.waits.lock() == ancestor.waits_;
  });
}

bool Lineage::has_ancestor_awaiting_survivors() const {
  const LockGuard lock(mutex_);
  return std::ranges::any_of(ancestors_, [](const Ancestor& ancestor) {
    const std::shared_ptr<std::atomic<int>> waits = ancestor.waits.lock();
    return waits && *waits > 0;
  });
}

}  // namespace hccl::control
