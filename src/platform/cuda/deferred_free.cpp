#include "platform/cuda/deferred_free.h"

#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/process.h"

namespace hccl::cuda {
namespace {

struct DeferredFrees {
  Mutex releasing;  // the progress thread never takes this one
  std::atomic<size_t> launchers_in_use{0};
  Mutex mutex;
  std::vector<std::pair<Context, std::function<void()>>> list GUARDED_BY(mutex);
};

}  // namespace

void defer_free(const Context& context, std::function<void()> release) {
  auto& deferred = process_local<DeferredFrees>();
  const LockGuard lock(deferred.mutex);
  deferred.list.emplace_back(context, std::move(release));
}

void run_deferred_frees() {
  auto& deferred = process_local<DeferredFrees>();
  const LockGuard no_new_launchers(deferred.releasing);
  if (deferred.launchers_in_use > 0) return;
  UniqueLock lock(deferred.mutex);
  const auto due = std::exchange(deferred.list, {});
  lock.unlock();
  for (const auto& [context, release] : due) {
    if (!context.exists()) continue;
    const ContextGuard guard(context);
    release();
  }
}

void block_deferred_frees() {
  auto& deferred = process_local<DeferredFrees>();
  const LockGuard lock(deferred.releasing);
  ++deferred.launchers_in_use;
}

void unblock_deferred_frees() { --process_local<DeferredFrees>().launchers_in_use; }

}  // namespace hccl::cuda
