#pragma once

#include "control/recovery/consensus_log.h"
#include "engine/exec/comm_state.h"

namespace hccl::control {

struct ReplanRequest {
  static constexpr auto kType = MessageType::kReplanRequest;
  uint64_t rounds;  // in all, since the communicator was made
};

// Replans collectives to avoid pairs of hosts that need a relay, and again when they no longer do. In each round a
// Consensus decides those pairs, and the sequence number from which the new plans apply. Meanwhile PlanEpoch holds back
// later collectives. It runs on the control thread.
class Replanner final : public ControlBus::Observer {
 public:
  Replanner(engine::CommState& comm_state, const Settings& settings, const PeerTable& peer_table, ControlBus& bus,
            Membership& membership);

  void on_relay_change(int peer, bool is_needed) override;
  void on_view_change() override { advance(); }
  void on_tick() override;

 private:
  using Log = ConsensusLog<MessageType::kReplanVote>;

  void on_request(int peer, const ReplanRequest& request);
  void advance();
  void join();
  std::shared_ptr<const algo::Tuner> tuner_for(const topology::Graph::Detours& detours) const;
  void adopt(const ConsensusValue& decision);

  engine::CommState& comm_state_;
  const Settings& settings_;
  const PeerTable& peer_table_;
  ControlBus& bus_;
  Membership& membership_;
  Log consensus_log_;

  topology::Graph::Detours own_;
  topology::Graph::Detours proposed_;
  uint64_t round_ = 0;
  uint64_t rounds_requested_ = 0;
  bool has_joined_ = false;
};

}  // namespace hccl::control
