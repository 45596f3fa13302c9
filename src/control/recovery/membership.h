#pragma once

#include "base/mutex.h"
#include "control/bootstrap/peer_table.h"
#include "control/bus/control_bus.h"
#include "control/recovery/notice_dispatcher.h"

namespace hccl::control {

struct LostRanks {
  static constexpr auto kType = MessageType::kLostRanks;
  FailedRanks ranks;
};

// Membership: the failure detector for Consensus. It decides which ranks enter this rank's view in PeerStates. Views
// may differ between ranks until a consensus decides. It also posts the program's notices of lost ranks and of links
// that go down or up.
//
// Whenever more ranks are lost, learn() broadcasts them all, so a loss floods to all ranks. It fences ranks that are
// silent or refusing, since they may still be running, and connects to the next surviving rank, so that the ring of
// control connections has no gap. A silent rank on another host takes all ranks of that host with it.
//
// It runs on the control thread.
class Membership final : public ControlBus::Observer {
 public:
  // `ring` lists all ranks in ring order, from this rank's successor to this rank.
  Membership(int rank, const PeerTable& peer_table, std::vector<int> ring, ControlBus& bus, NoticeDispatcher& notices);

  // From any thread. Returns the ranks that are lost, and those that have left.
  FailedRanks gone() const { return peer_states_.gone(); }
  // On the control thread.
  void learn(const FailedRanks& failed_ranks);
  // From any thread. Ranks that exit with status 0 count as lost only once the communicator has failed.
  void report_exits_after_failure();

  void after_message() override { report_exits_after_failure(); }
  void on_peer_exit(int peer, PeerExit how) override;
  void on_link_down(int peer, std::string_view how) override;
  void on_link_restored(int peer) override;
  void on_tick() override;

 private:
  void on_peer_given_up(int peer, PeerExit how);
  // Connects to the next rank on the ring that is not gone. Returns that rank while it is not connected yet.
  std::optional<int> close_ring();
  void post_loss(int rank, FailedRanks::Kind kind);
  void report_link(hcclNotice_t kind, int peer, std::string_view what);

  int rank_;
  const PeerTable& peer_table_;
  std::vector<int> ring_;
  ControlBus& bus_;
  PeerStates& peer_states_;
  NoticeDispatcher& notices_;

  Mutex mutex_;
  std::vector<int> unreported_exits_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
