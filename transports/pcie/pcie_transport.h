#pragma once

#include <map>

#include "pcie/neighbour.h"
#include "pcie/remote_link.h"
#include "platform/transport.h"

namespace hccl::pcie {

// Links whose messages are in device memory. They read and write it through the device's queue, so a message must be
// used on that queue too, and a send survives this process only once the queue has run. All memory is set aside at
// init: later, acquiring any could wait for a stream that stands at its gate.
class PcieTransport final : public Transport, public Connector {
 public:
  // `network` connects to the peers on other hosts.
  PcieTransport(Accelerator& device, const Rings& rings, Connector& network);

  // At init, each peer is one or the other. Then advance_handshakes() is called until it names no peer.
  void add_neighbour(int peer, Annexes annexes, bool may_use_peer_access);
  // `rdma` is null if device memory is not to be offered to any NIC.
  void add_remote_peers(std::vector<int> peers, Transport* rdma);
  std::optional<int> advance_handshakes();

  // As in ", and reaches 3 by peer copies".
  std::string describe_paths() const;

  Transport* reach(int peer, Lane lane) override;
  std::string_view name() const noexcept override { return "pcie"; }
  Abilities abilities() const noexcept override { return {.fans_out = true, .queues_messages = true}; }
  Inlet& inlet(int peer, Lane lane) override;
  Outlet& outlet(std::span<const int> peers, Lane lane) override;
  void withdraw_loans() noexcept override;
  bool may_still_deliver(int peer, Lane lane) noexcept override;
  std::optional<Breakage> find_breakage() override;

 private:
  using Key = std::pair<int, Lane>;

  struct RemoteLink {
    RemoteInlet inlet;
    RemoteSender sender;
  };

  size_t slots_bytes() const { return kStagingSlots * rings_.slot_bytes(); }
  size_t direct_bytes_for_a_peer() const { return rings_.bytes() + kDeviceLanes * slots_bytes(); }
  LocalLink& local_link(int peer, Lane lane);
  RemoteLink& remote_link(int peer, Lane lane);

  Accelerator& device_;
  Rings rings_;
  Connector& network_;
  DeviceMemory draft_;
  std::map<int, Neighbour> neighbours_;

  std::vector<int> remote_peers_;  // in order
  PinnedMemory pinned_;
  DeviceMemory direct_;
  const Transport* rdma_ = nullptr;  // which has adopted `direct_`
  std::vector<Transport*> carriers_;

  std::map<Key, LocalLink> local_links_;
  std::map<Key, RemoteLink> remote_links_;
  std::map<std::pair<std::vector<int>, Lane>, PcieOutlet> outlets_;
};

}  // namespace hccl::pcie
