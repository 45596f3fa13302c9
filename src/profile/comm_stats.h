#pragma once

#include "control/bus/control_bus.h"
#include "control/connect/transport_table.h"
#include "engine/exec/comm_state.h"
#include "profile/identity.h"

namespace hccl::profile {

// A communicator's counters, from its engine and its transports together. Any thread may read it.
class CommStats final : public control::ControlBus::Observer {
 public:
  struct Link {
    engine::Counts counts;
    std::string_view path;  // empty while it is being connected
    uint64_t slow_bytes;    // see TcpInlet
    uint64_t slow_ns;
  };

  struct Snapshot {
    engine::Counts total;
    std::map<int, Link> links;  // those that have been used
  };

  CommStats(Identity identity, engine::CommState& comm_state, control::TransportTable& links)
      : identity_(std::move(identity)),
        comm_state_(comm_state),
        transports_(links),
        lost_paths_(static_cast<size_t>(comm_state.ranks())) {}

  const Identity& identity() const { return identity_; }
  Snapshot read() const;

  void on_link_down(int peer, std::string_view /*how*/) override { lost_paths_[static_cast<size_t>(peer)].add(1); }

 private:
  std::string_view path_to(int peer) const;

  Identity identity_;
  engine::CommState& comm_state_;
  control::TransportTable& transports_;
  std::vector<Counter> lost_paths_;
};

}  // namespace hccl::profile
