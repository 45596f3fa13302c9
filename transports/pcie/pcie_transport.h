#pragma once

#include <list>
#include <map>

#include "base/mutex.h"
#include "pcie/local_peer.h"
#include "pcie/proxy.h"

namespace hccl::pcie {

// The links between GPUs. Intra-node peers get their rings at init, since that takes both ranks. An inter-node peer
// gets a proxy on first use.
class PcieTransport final : public platform::DeviceLinks {
 public:
  // `network` connects to the peers on other hosts.
  PcieTransport(platform::Device& device, const InboxLayout& layout, int ranks, platform::Connector& network);

  // At init. Then advance_handshakes() is called until it names no peer.
  void add_local_peer(const LocalPeer::Config& config);
  std::optional<int> advance_handshakes();

  // As in ", and reaches 3 by peer access".
  std::string describe_paths() const;

  const Link& link(int peer, platform::Lane lane) override;
  bool has_proxies() const noexcept override { return has_proxies_; }
  bool progress_proxies() override;
  bool may_still_deliver(int peer) override;
  std::optional<platform::Transport::LinkError> find_link_error() override;

 private:
  static size_t index_of(int peer, platform::Lane lane) {
    return static_cast<size_t>(peer) * kDeviceLanes.size() + static_cast<size_t>(lane);
  }

  platform::Device& device_;
  InboxLayout layout_;
  platform::Connector& network_;
  size_t ranks_;
  platform::DeviceMemory counters_;
  std::map<int, LocalPeer> local_peers_;
  std::map<size_t, Link> links_;

  Mutex mutex_;
  std::list<Proxy> proxies_ GUARDED_BY(mutex_);
  std::atomic<bool> has_proxies_{false};
};

}  // namespace hccl::pcie
