#pragma once

#include "base/mutex.h"
#include "control/bus/control_bus.h"
#include "engine/call/signature.h"
#include "engine/fusion/fusion_vote_state.h"

namespace hccl::control {

struct FusionQuery {
  static constexpr auto kType = MessageType::kFusionQuery;
  engine::FusionVoteState::Proposal proposal;
};

struct FusionDisabled {
  static constexpr auto kType = MessageType::kFusionDisabled;
  uint64_t first_seq;
  int32_t by_rank;
};

// The out-of-band half of the fusion vote; engine/fusion/fusion_vote.h describes the whole. A rank that makes its calls
// one by one never enters the vote's barrier, so its control thread answers for it.
//
//   voting rank                          awaited peer's control thread
//   FusionQuery                   --->   keeps the query, and checks it on each message and tick
//                                 <---   FusionDisabled, once it has made call first_seq
//                                        outside this vote, or has proposed another digest
//   cancels the vote, and passes
//   FusionDisabled on to its peers
//
// There is no positive reply: a peer that agrees simply joins the barrier. `disabled_from_` only ever decreases, and
// mutex_ serialises its changes.
class FusionVoteService final : public engine::FusionVoteState, public ControlBus::Observer {
 public:
  FusionVoteService(int rank, const engine::CallLog& calls, ControlBus& bus, const platform::Doorbell& engine);

  bool is_disabled() const noexcept override { return disabled_from_ != UINT64_MAX; }
  bool is_disabled_at(uint64_t first_seq) const noexcept override { return disabled_from_ <= first_seq; }
  void begin_vote(const Proposal& proposal) noexcept override;
  void end_vote() noexcept override;
  void query_peer(int peer, const Proposal& proposal) override;
  void disable_from(uint64_t first_seq, int by_rank) override;

  // The querying rank's watchdog goes on probing, and must get FusionDisabled before a reply that would look like a
  // deadlock.
  void before_message() override { check_queries(); }
  void on_tick() override { check_queries(); }

 private:
  void check_queries();
  bool will_never_join(const Proposal& theirs);

  int rank_;
  const engine::CallLog& calls_;
  ControlBus& bus_;
  const platform::Doorbell& engine_;
  std::atomic<uint64_t> disabled_from_{UINT64_MAX};

  std::set<int> queried_peers_;      // about the latest vote; belongs to the driving thread
  std::map<int, Proposal> queries_;  // each peer's latest; belongs to the control thread

  Mutex mutex_;
  Proposal latest_ GUARDED_BY(mutex_);
  uint64_t latest_agreed_ GUARDED_BY(mutex_) = 0;
};

}  // namespace hccl::control
