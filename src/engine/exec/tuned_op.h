#pragma once

#include "engine/exec/plan_op.h"

namespace hccl::algo {
class OnlineSearch;
}

namespace hccl::engine {

// A collective whose plan the OnlineTuner chooses. After the last trial of a round, it goes on to agree on the round's
// times. That AllReduce keeps the user's signature, so it takes no sequence number, and ranks whose calls differ see
// the same mismatch as without tuning.
class TunedOp final : public PlanOp {
 public:
  TunedOp(CommState& comm_state, const Call& call, const OpRole& role) : PlanOp(comm_state, call, role) {}

  bool try_plan() override;
  platform::Progress advance(unsigned polls) override;

 private:
  enum class Phase : uint8_t {
    kUntimed,  // the search is paused, or online tuning has ended
    kTrial,
    kAgreement,
  };

  void choose_plan();
  platform::Progress end_phase();
  OnlineTuner& online_tuner() const;

  Phase phase_ = Phase::kUntimed;
  algo::OnlineSearch* search_ = nullptr;
};

}  // namespace hccl::engine
