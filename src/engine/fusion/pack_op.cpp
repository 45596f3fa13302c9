#include "engine/fusion/pack_op.h"

#include <atomic>

namespace hccl::engine {

bool PackOp::try_plan() {
  log_collective(make_signature(buffer_.signed_count()));
  // PlanEpoch::hold() allows for a few sequence numbers that it has not seen, but a pack takes many.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!may_plan()) return false;
  // An online search counts calls one by one. So it ignores packs, and their plans must not serve the fast path.
  const uint64_t ready_until = comm_state_.online_tuner() ? 0 : PlanCache::kForever;
  if (needs_plan(call_)) set_plan(comm_state_.plan_cache().plan_for(call_), ready_until);
  return true;
}

platform::Progress PackOp::advance(unsigned polls) {
  if (!has_executor()) {
    if (!needs_plan(call_)) return platform::Progress::kDone;
    buffer_.bind_staging(comm_state_, *plan_);
    if (!try_start(call_)) return platform::Progress::kBlocked;
    buffer_.pack();
  }
  const platform::Progress progress = run(polls);
  if (progress == platform::Progress::kDone) buffer_.unpack();
  return progress;
}

}  // namespace hccl::engine
