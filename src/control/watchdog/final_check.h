#pragma once

// Finds mismatched calls that no later call can reveal, because they were the last.
//
// A call that only sends reads no peer's signature, so it succeeds whatever its peers do. At destroy a rank therefore
// sends each connected peer Totals: how many collectives it has made, the latest of them, and how many transfers each
// way. The rank that destroys later compares them with its own. Init connects a ring, so equal neighbours mean that all
// ranks are equal.
//
// Two ranks may destroy at once, each before it has the other's totals. So a rank waits for TotalsAck from the peer's
// control thread. The control connection is ordered, so totals that the peer sent before that have arrived by then.
// No call of the peer's is awaited. A peer that is stopped is given up soon, and finds the totals when it continues.

#include <condition_variable>
#include <map>
#include <set>

#include "base/mutex.h"
#include "control/bus/control_bus.h"
#include "engine/exec/health_monitor.h"

namespace hccl::control {

class FinalCheck {
 public:
  // The counts of point-to-point transfers with one peer.
  struct Transfers {
    uint64_t sent = 0;
    uint64_t received = 0;
  };
  struct Totals {
    static constexpr auto kType = MessageType::kTotals;
    uint64_t collectives = 0;
    Transfers transfers;
    std::vector<engine::Signature> latest_calls;  // oldest first
  };
  struct TotalsAck {
    static constexpr auto kType = MessageType::kTotalsAck;
  };

  FinalCheck(int rank, ControlBus& bus, const engine::CallLog& calls) : rank_(rank), bus_(bus), calls_(calls) {}

  // After this rank's last call has ended. Gives the totals of the peers that have made their last call too.
  std::map<int, Totals> exchange(std::span<const Transfers> by_peer);
  // Nothing if the peer's totals fit this rank's.
  std::optional<Error> compare(int peer, const Transfers& ours, const Totals& theirs) const;

  // These are for the control thread.
  void on_totals(int peer, Totals totals);
  // The peer has acknowledged, or has left.
  void stop_awaiting(int peer);

 private:
  std::vector<engine::Signature> latest_calls() const;

  int rank_;
  ControlBus& bus_;
  const engine::CallLog& calls_;

  Mutex mutex_;
  std::condition_variable changed_;
  std::set<int> heard_ GUARDED_BY(mutex_);  // the peers that have acknowledged, sent totals or left
  std::map<int, Totals> peers_totals_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
