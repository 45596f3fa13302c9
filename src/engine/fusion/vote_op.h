#pragma once

#include <span>

#include "engine/exec/plan_op.h"

namespace hccl::engine {

class FusionVote;

// Runs the barrier of a FusionVote; fusion_vote.h describes the protocol. It is done when the vote has passed or been
// cancelled. Its calls have not run by then: the operations of its continuation take over their sequence numbers.
class VoteOp final : public PlanOp {
 public:
  // `vote` outlives it.
  VoteOp(CommState& comm_state, FusionVote& vote, const OpRole& role);

  FusionVoteState::Proposal proposal() const;
  // Call this once, when it is done.
  std::span<Operation> continuation();

  // A vote is always timed, because a late rank shows in it.
  void start_timer() override { timer_.start(1); }
  bool try_plan() override;
  platform::Progress advance(unsigned polls) override;
  void on_tick() override { vote_state().query_peer(awaited_peer(), proposal()); }

 private:
  FusionVoteState& vote_state() const { return comm_state_.resources().vote_state; }
  bool is_cancelled() const { return vote_state().is_disabled_at(first_seq()); }
  platform::Progress end_passed();
  platform::Progress end_cancelled();
  void report_peer_gone(int peer) override;
  void report_fault(const Executor& executor) override;

  FusionVote& vote_;
  bool has_passed_ = false;
};

}  // namespace hccl::engine
