#include "engine/exec/collective_op.h"

namespace hccl::engine {

CollectiveOp::CollectiveOp(CommState& comm_state, const Call& call, const Executor& executor, const CallTimer& timer)
    : PlanOp(comm_state, call, {}) {
  timer_ = timer;
  adopt(executor);
}

bool CollectiveOp::try_plan() {
  if (is_point_to_point(call_.collective)) {
    signature_ = call_.envelope.is_tagged ? Signature::of_tagged(call_) : Signature(call_, seq_, call_.count);
  } else {
    log_collective(make_signature(Signature::agreed_count(call_, comm_state_.ranks())));
    if (!may_plan()) return false;
  }
  if (needs_plan(call_)) set_plan(comm_state_.plan_cache().plan_for(call_));
  return true;
}

platform::Progress CollectiveOp::advance(unsigned polls) {
  if (!has_executor()) {
    if (!needs_plan(call_)) return platform::Progress::kDone;
    if (!try_start(call_)) return platform::Progress::kBlocked;
  }
  return run(polls);
}

}  // namespace hccl::engine
