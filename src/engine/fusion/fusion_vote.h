#pragma once

#include "engine/exec/operation.h"
#include "engine/fusion/fusion_plan.h"

namespace hccl::engine {

// The fusion vote: decides whether all ranks fuse a group's collectives alike. Ranks may group the same calls
// differently, but packs and lanes work only if they are the same everywhere.
//
// One VoteOp takes the place of all of one communicator's collectives in the OpGroup. It runs a barrier on
// Lane::kVote, whose signature holds the proposal: the first sequence number and the digest of the FusionPlan. The
// barrier therefore ends only if all ranks have made the same proposal.
//
//   what the voting rank sees          what it does
//   the barrier ends                   the vote passes: the fused operations run
//   a message with another signature   disable_from(), which cancels the vote
//   a peer has left in good order      disable_from(), which cancels the vote
//   it is waiting at a watchdog tick   query_peer(): that peer's control thread checks whether it will ever vote
//   is_disabled_at() becomes true      the vote is cancelled: the calls run one by one
//
// A cancelled vote cannot have passed on any rank, so all ranks fall back alike. Fusion then stays off for the
// communicator, and the vote's lane, which may hold stale messages, is not used for a later vote.
//
// This class holds the two outcomes, and belongs to the driving thread. A VoteOp runs the barrier, and
// control/fusion_vote_service.h has the out-of-band messages. The vote is not the fault-tolerant consensus of
// control/recovery: it runs on the data path, and a peer's death fails it like any collective.
class FusionVote {
 public:
  // `fused` are the operations of that communicator's collectives among `calls`. Both outlive it.
  FusionVote(CommState& comm_state, uint64_t digest, std::span<const BoundCall> calls, std::span<Operation> fused,
             bool is_critical);

  const Call& barrier() const { return barrier_; }
  // The call log and error messages show this call while the vote runs.
  const Call& first_call() const { return *first_call_; }
  uint64_t digest() const { return digest_; }
  size_t calls() const { return own_calls_; }

  bool covers(const BoundCall& bound) const {
    return bound.comm_state == comm_state_ && !is_point_to_point(bound.call.collective);
  }
  // The operations that run after the vote: the fused ones if it has passed, or else one for each call.
  std::span<Operation> continuation(bool has_passed);

 private:
  CommState* comm_state_;
  uint64_t digest_;
  std::span<const BoundCall> calls_;
  std::span<Operation> fused_;
  bool is_critical_;
  Call barrier_;
  const Call* first_call_ = nullptr;
  size_t own_calls_ = 0;
  std::vector<Operation> plain_;
};

}  // namespace hccl::engine
