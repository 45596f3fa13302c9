#pragma once

#include <map>

#include "base/mutex.h"
#include "platform/link/transport.h"
#include "platform/wait/doorbell.h"
#include "tcp/inlet.h"
#include "tcp/outlet.h"

namespace hccl::tcp {

// The inter-node transport over TCP. Each lane to a peer has sockets of its own, so a full one holds up no other.
class TcpTransport final : public platform::Transport, platform::Doorbell::Watch {
 public:
  // Sums over all lanes to one peer.
  struct PeerCounters {
    uint64_t retransmissions = 0;
    uint64_t slow_bytes = 0;  // see TcpInlet
    uint64_t slow_ns = 0;
  };

  TcpTransport(size_t max_message_bytes, platform::Doorbell& doorbell, int dscp = 0);

  // From any thread, once for each peer and lane, before its links are asked for. Both ends list the rails in the
  // same order.
  void attach(int peer, platform::Lane lane, std::vector<Rail>&& rails);
  bool has(int peer, platform::Lane lane);

  // On the control thread, a few times a second.
  void update_rail_weights(Time now);
  // QoS, also on the control thread. Short socket queues let other communicators' messages pass, and cost this one CPU
  // time.
  void keep_queues_short(bool is_wanted);
  // From any thread.
  PeerCounters counters_of(int peer);
  // Whether a call has failed, so that nobody needs what is still in flight.
  bool has_failed() const { return has_failed_; }

  // See TransportTable::are_quiescent().
  bool is_quiescent() noexcept;

  std::string_view name() const noexcept override { return "tcp"; }
  Capabilities capabilities() const noexcept override { return {.queues_messages = true}; }
  platform::Inlet& inlet(int peer, platform::Lane lane) override { return link(peer, lane).inlet; }
  platform::Outlet& outlet(std::span<const int> peers, platform::Lane lane) override {
    return link(peers.front(), lane).outlet;
  }
  void cancel_zero_copy() noexcept override;
  void cancel_zero_copy_to(int peer, platform::Lane lane) noexcept override;
  bool may_still_deliver(int peer, platform::Lane lane) noexcept override;
  std::optional<LinkError> find_link_error() override;

 private:
  struct Link {
    Link(int peer, std::vector<Rail> its_rails, size_t max_message_bytes);

    std::vector<Rail> rails;
    platform::RailWeights weights;
    TcpInlet inlet;
    TcpOutlet outlet;
  };

  Link& link(int peer, platform::Lane lane);
  void apply_qos(const Link& link) const REQUIRES(mutex_);
  void add_events(std::pmr::vector<pollfd>& events) override;

  size_t max_message_bytes_;
  int dscp_;
  std::atomic<bool> has_failed_{false};
  Mutex mutex_;  // for the map, not for the links in it
  std::map<std::pair<int, platform::Lane>, Link> links_ GUARDED_BY(mutex_);
  bool keeps_queues_short_ GUARDED_BY(mutex_) = false;
};

}  // namespace hccl::tcp
