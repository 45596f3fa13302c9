#pragma once

#include "control/bus/control_bus.h"
#include "control/bus/failed_ranks.h"
#include "control/recovery/notice_dispatcher.h"

namespace hccl::control {

// Membership: this rank's view of which ranks are gone, and the failure detector for Consensus. Views may differ
// between ranks until a consensus decides. It also posts the program's notices of lost ranks and of links that go down
// or up.
//
//   left_   ranks that have sent kDisconnect, or have probably left in good order like others before them
//   lost_   ranks that the bus has given up, or that a peer's kFailedRanks or vote names
//
// Whenever lost_ grows, learn() broadcasts it, so a loss floods to all ranks. It fences ranks that are silent or
// refusing, since they may still be running, and connects to the next surviving rank, so that the ring of control
// connections has no gap. A silent rank on another host takes all ranks of that host with it.
//
// It runs on the control thread, which alone writes the two sets. mutex_ guards unreported_exits_, and the sets against
// readers on other threads. On the bus it must precede the observers that read gone().
class Membership final : public ControlBus::Observer {
 public:
  // `ring` lists all ranks in ring order, from this rank's successor to this rank.
  Membership(int rank, const PeerTable& peer_table, std::vector<int> ring, ControlBus& bus, NoticeDispatcher& notices)
      : rank_(rank), peer_table_(peer_table), ring_(std::move(ring)), bus_(bus), notices_(notices) {}

  // From any thread. Returns the ranks that are lost, and those that have left.
  FailedRanks gone() const;
  // On the control thread.
  void learn(const FailedRanks& failed_ranks);
  // From any thread. Ranks that exit with status 0 count as lost only once the communicator has failed.
  void report_exits_after_failure();

  void on_message(int peer, MessageType kind, Reader rest) override;
  void on_peer_exit(int peer, PeerExit how) override;
  void on_link_down(int peer, std::string_view how) override;
  void on_link_restored(int peer) override;
  void on_tick() override;

 private:
  void record_leaving(int peer, FailedRanks::Kind kind);
  // Connects to the next rank on the ring that is not gone. Returns that rank while it is not connected yet.
  std::optional<int> close_ring();
  void broadcast(const FailedRanks& failed_ranks);
  void post_loss(int rank, FailedRanks::Kind kind);
  void report_link(hcclNotice_t kind, int peer, std::string_view what);

  int rank_;
  const PeerTable& peer_table_;
  std::vector<int> ring_;
  ControlBus& bus_;
  NoticeDispatcher& notices_;

  mutable std::mutex mutex_;  // guards the members below
  FailedRanks lost_;
  FailedRanks left_;
  std::vector<int> unreported_exits_;
};

}  // namespace hccl::control
