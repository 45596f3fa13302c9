#pragma once

#include "engine/exec/plan_op.h"

namespace hccl::engine {

// One call that runs one plan: a collective, a Send, or a Recv without a tag.
class CollectiveOp final : public PlanOp {
 public:
  CollectiveOp(CommState& comm_state, const Call& call, const OpRole& role) : PlanOp(comm_state, call, role) {}
  // Takes over a call that the fast path has started.
  CollectiveOp(CommState& comm_state, const Call& call, const Executor& executor, const CallTimer& timer);

  bool try_plan() override;
  platform::Progress advance(unsigned polls) override;
};

}  // namespace hccl::engine
