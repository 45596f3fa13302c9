#include "engine/fusion/fusion_vote.h"

#include <cassert>

#include "engine/call/service_coll.h"

namespace hccl::engine {

FusionVote::FusionVote(CommState& comm_state, uint64_t digest, std::span<const BoundCall> calls,
                       std::span<Operation> fused, bool is_critical)
    : comm_state_(&comm_state),
      digest_(digest),
      calls_(calls),
      fused_(fused),
      is_critical_(is_critical),
      barrier_(service_coll::barrier(Collective::kBarrier, comm_state.barrier_token)) {
  for (const BoundCall& bound : calls) {
    if (!covers(bound)) continue;
    if (!first_call_) first_call_ = &bound.call;
    ++own_calls_;
  }
  assert(first_call_ && !fused.empty());
}

std::span<Operation> FusionVote::continuation(bool has_passed) {
  if (has_passed) return fused_;
  assert(plain_.empty());
  plain_.reserve(own_calls_);
  for (const BoundCall& bound : calls_) {
    if (covers(bound)) plain_.emplace_back(*comm_state_, bound.call, OpRole{.is_critical = is_critical_});
  }
  return plain_;
}

}  // namespace hccl::engine
