#include "engine/fusion/vote_op.h"

#include "engine/fusion/fusion_vote.h"

namespace hccl::engine {

VoteOp::VoteOp(CommState& comm_state, FusionVote& vote, const OpRole& role)
    : PlanOp(comm_state, vote.barrier(), role, vote.calls()), vote_(vote) {}

FusionVoteState::Proposal VoteOp::proposal() const { return {first_seq(), vote_.digest()}; }

std::span<Operation> VoteOp::continuation() { return vote_.continuation(has_passed_); }

bool VoteOp::try_plan() {
  const Call& first = vote_.first_call();
  vote_state().begin_vote(proposal());
  log_collective(Signature(first, first_seq(), Signature::agreed_count(first, comm_state_.ranks())));
  if (!may_plan()) return false;
  set_plan(comm_state_.plan_cache().plan_for(call_));
  return true;
}

platform::Progress VoteOp::advance(unsigned polls) {
  if (!has_executor()) try_start(call_, Signature(call_, first_seq(), vote_.digest()), 1);
  if (is_cancelled()) return end_cancelled();
  if (!has_executor()) return platform::Progress::kBlocked;
  const platform::Progress progress = run(polls);
  if (progress == platform::Progress::kDone) return end_passed();
  return is_cancelled() ? end_cancelled() : progress;
}

platform::Progress VoteOp::end_passed() {
  has_passed_ = true;
  vote_state().end_vote();
  end_executor();
  return platform::Progress::kDone;
}

platform::Progress VoteOp::end_cancelled() {
  if (plan_->connected) abandon_links();
  end_executor();
  return platform::Progress::kDone;
}

// A rank that has left in good order without voting may have made its calls unfused, so that only cancels the vote.
void VoteOp::report_peer_gone(int peer) {
  if (comm_state_.health_monitor().has_died(peer)) return PlanOp::report_peer_gone(peer);
  vote_state().disable_from(first_seq(), peer);
}

void VoteOp::report_fault(const Executor& executor) { vote_state().disable_from(first_seq(), executor.peer()); }

}  // namespace hccl::engine
