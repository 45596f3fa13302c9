#pragma once

#include "engine/exec/plan_op.h"
#include "engine/fusion/fusion_buffer.h"

namespace hccl::engine {

// Several small calls that travel as one: it packs their FusionBuffer, runs one plan on that, and unpacks it.
class PackOp final : public PlanOp {
 public:
  // `buffer` outlives it.
  PackOp(CommState& comm_state, FusionBuffer& buffer, const OpRole& role)
      : PlanOp(comm_state, buffer.call(), role, buffer.calls()), buffer_(buffer) {}

  bool try_plan() override;
  platform::Progress advance(unsigned polls) override;

 private:
  FusionBuffer& buffer_;
};

}  // namespace hccl::engine
