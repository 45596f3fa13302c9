#pragma once

#include <memory>

#include "engine/exec/plan_op.h"
#include "engine/p2p/tag_matcher.h"

namespace hccl::engine {

// A receive with a tag. It runs a plan for each step that the TagMatcher gives it, until one delivers its own message.
class TaggedRecvOp final : public PlanOp {
 public:
  TaggedRecvOp(CommState& comm_state, const Call& call, const OpRole& role)
      : PlanOp(comm_state, call, role), receive_(std::make_unique<TagMatcher::TaggedRecv>(call)) {}

  // These two are TagMatcher's.
  void post(OpGroup& op_group, Operation& operation) noexcept { matcher().post(*receive_, op_group, operation); }
  bool is_parked() const { return receive_->is_parked(); }

  platform::Progress advance(unsigned polls) override;
  bool on_peer_loss(int peer) noexcept override;
  void release() noexcept override;
  int awaited_peer() const override;
  void check_links() override;
  bool needs_peer_call() const override;

 private:
  TagMatcher& matcher() const { return comm_state_.tag_matcher(); }
  platform::Progress take_step();
  void drop_step() noexcept;

  std::unique_ptr<TagMatcher::TaggedRecv> receive_;  // on the heap, so that it does not enlarge every Operation
  const TagMatcher::RecvStep* step_ = nullptr;
};

}  // namespace hccl::engine
