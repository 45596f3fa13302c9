#include "engine/exec/tuned_op.h"

#include <cassert>

#include "engine/exec/online_tuner.h"

namespace hccl::engine {

bool TunedOp::try_plan() {
  log_collective(make_signature(Signature::agreed_count(call_, comm_state_.ranks())));
  if (!may_plan()) return false;
  if (needs_plan(call_)) choose_plan();
  return true;
}

void TunedOp::choose_plan() {
  PlanCache& plan_cache = comm_state_.plan_cache();
  if (!comm_state_.online_tuner()) return set_plan(plan_cache.plan_for(call_));
  search_ = &online_tuner().search_for(call_);
  const algo::Choice& choice = search_->choice_for(seq_);
  if (seq_ >= search_->paused_until()) phase_ = Phase::kTrial;
  Plan* const ready = comm_state_.ready_plan(call_);
  set_plan(ready ? *ready : plan_cache.plan_for(call_, choice), phase_ == Phase::kTrial ? 0 : search_->paused_until());
}

platform::Progress TunedOp::advance(unsigned polls) {
  if (!has_executor()) {
    if (!needs_plan(call_)) return platform::Progress::kDone;
    const Call& next = phase_ == Phase::kAgreement ? online_tuner().agreement() : call_;
    if (phase_ == Phase::kTrial) online_tuner().start_trial();  // again after each wait for a connection
    if (!try_start(next)) return platform::Progress::kBlocked;
  }
  const platform::Progress progress = run(polls);
  return progress == platform::Progress::kDone ? end_phase() : progress;
}

platform::Progress TunedOp::end_phase() {
  if (phase_ == Phase::kAgreement) online_tuner().end_agreement(call_, *search_, seq_);
  if (phase_ != Phase::kTrial) return platform::Progress::kDone;
  const bool ends_round = online_tuner().end_trial(*search_, seq_);
  if (!ends_round) return platform::Progress::kDone;
  end_executor();
  phase_ = Phase::kAgreement;
  // This bypasses set_plan(): the time still counts for the user's plan, and the user's axpby does not apply.
  plan_ = &comm_state_.plan_cache().host_plan_for(online_tuner().agreement(), online_tuner().agreement_choice());
  return platform::Progress::kMoved;
}

// Only planning a collective can end online tuning, and no other is planned while this one runs.
OnlineTuner& TunedOp::online_tuner() const {
  assert(comm_state_.online_tuner());
  return *comm_state_.online_tuner();
}

}  // namespace hccl::engine
