#pragma once

#include <set>

#include "control/connect/added_negotiator.h"
#include "control/connect/drain.h"
#include "control/connect/link_failover.h"

namespace hccl::control {

// Link negotiation: selects and wires up the transport for each inter-node (peer, lane), on first use. It runs on the
// control thread, has no lock, and talks to the peer over the control connection. Either end may start, or both.
//
// Both ends try the transports in the same order, and take the first that works:
//   1. each added transport that both allow, unless either end declines it (AddedNegotiator);
//   2. verbs, if both have RDMA ports and a probe crosses (VerbsNegotiator); LinkFailover then watches the lane;
//   3. TCP, unless HCCL_TRANSPORTS rules it out, in which case the communicator fails.
//
// For TCP the leader, which is the lower rank, chooses the rails:
//
//   follower                       leader
//   kTcpRequest          ->                       not needed if the leader has got here by itself
//                        <-        kTcpRails      both ends then open one ResumableSocket for each rail
//
// finish() publishes the result in the TransportTable, where the engine finds it.
class LinkNegotiator final : ControlBus::Observer, AddedNegotiator::Observer, VerbsNegotiator::Observer {
 public:
  LinkNegotiator(ControlBus& bus, const PeerRoutes& peer_routes, const Settings& settings, TransportTable& transports,
                 TcpReconnector& reconnector, TcpReconnector::Observer& observer, Drain& drain);

  void on_connected(int peer);
  void on_peer_closed(int peer) override;
  // May be called before the peer is connected.
  void request(int peer, platform::Lane lane);

  void on_message(int peer, MessageType kind, Reader message);

  void add_waits(net::Poller& poller) const;
  void advance();

 private:
  void on_agreed(LaneKey key, platform::Transport& transport) override { finish(key, transport, transport.name()); }
  void on_none_agreed(LaneKey key, std::span<const std::string> refusals) override;
  void on_verbs_connected(LaneKey key, verbs::Connection connection) override;
  void on_verbs_failed(LaneKey key, const Error& reason) override;
  void begin_tcp(LaneKey key);
  void set_up_tcp_rails(LaneKey key);
  void accept_tcp_rails(LaneKey key, Reader& message);
  void attach_rails(LaneKey key, std::span<const net::Route> routes);
  void finish(LaneKey key, platform::Transport& transport, std::string_view how);
  void warn_once(const std::string& topic, const std::string& text);

  const PeerRoutes& peer_routes_;
  bool may_use_tcp_;
  TransportTable& transports_;
  TcpReconnector& reconnector_;
  SendFn send_;
  AddedNegotiator added_;
  VerbsNegotiator verbs_;
  LinkFailover failover_;

  std::set<int> connected_;
  std::set<LaneKey> requested_;  // lanes whose peer is not connected yet
  std::set<std::string> warned_;
};

}  // namespace hccl::control
