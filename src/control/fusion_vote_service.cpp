#include "control/fusion_vote_service.h"

#include "base/log.h"

namespace hccl::control {

FusionVoteService::FusionVoteService(int rank, const engine::CallLog& calls, ControlBus& bus,
                                     const platform::Doorbell& engine)
    : rank_(rank), calls_(calls), bus_(bus), engine_(engine) {
  bus.add_observer(*this);
  bus.on<FusionQuery>([this](int peer, const FusionQuery& query) {
    queries_[peer] = query.proposal;
    check_queries();
  });
  bus.on<FusionDisabled>(
      [this](int /*peer*/, const FusionDisabled& message) { disable_from(message.first_seq, message.by_rank); });
}

void FusionVoteService::begin_vote(const Proposal& proposal) noexcept {
  queried_peers_.clear();
  const LockGuard lock(mutex_);
  latest_ = proposal;
}

void FusionVoteService::end_vote() noexcept {
  const LockGuard lock(mutex_);
  latest_agreed_ = latest_.first_seq;
}

// Each peer is queried only once for a vote, so that a stopped peer's socket keeps space for a failure message.
void FusionVoteService::query_peer(int peer, const Proposal& proposal) {
  if (queried_peers_.contains(peer)) return;
  const bool is_sent = bus_.send(peer, FusionQuery{proposal});
  if (is_sent) queried_peers_.insert(peer);
}

// Whether this rank can no longer join that vote. The querying rank took part in any vote that has passed here, so a
// query about such a vote is merely late.
bool FusionVoteService::will_never_join(const Proposal& theirs) {
  const LockGuard lock(mutex_);
  if (latest_agreed_ >= theirs.first_seq) return false;
  return latest_.first_seq == theirs.first_seq ? latest_.digest != theirs.digest : calls_.count() >= theirs.first_seq;
}

void FusionVoteService::disable_from(uint64_t first_seq, int by_rank) {
  const LockGuard lock(mutex_);
  if (is_disabled_at(first_seq)) return;
  bus_.broadcast_sticky(FusionDisabled{first_seq, by_rank});
  log({rank_ == 0 && !is_disabled() ? LogLevel::kInfo : LogLevel::kTrace, kLogTuning},
      "groups are no longer fused: rank {} groups its calls from number {} differently, or shares their buffers "
      "differently",
      by_rank, first_seq);
  disabled_from_ = first_seq;
  engine_.ring();
}

void FusionVoteService::check_queries() {
  for (const auto& [peer, theirs] : queries_) {
    if (will_never_join(theirs)) disable_from(theirs.first_seq, rank_);
  }
}

}  // namespace hccl::control
