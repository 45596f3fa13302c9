#pragma once

// Link negotiation selects and wires up the transport for each inter-node (peer, lane), on first use. It runs on the
// control thread, has no lock, and talks to the peer over the control connection. Either end may start, or both.
//
// The candidates are the network transports that both ends have, in the order of the leader, which is the lower rank:
// the added ones, then verbs. Each gets one round, in which both ends go through the same stages:
//
//   kOffered    offer() has run, and LinkOffer is sent
//   kAccepting  accept() has taken the peer's offer, and has_accepted() is polled
//   kAccepted   LinkAccepted is sent; once the peer's has arrived, is_ready() is polled
//   kReady      LinkReady is sent; with the peer's, the round has succeeded
//   kDeclined   a step has thrown, and LinkDeclined is sent; with the peer's, the round has failed
//
// An end that has sent LinkReady no longer declines. One that gets LinkDeclined echoes it, unless it has sent its own.
// So a round has the same outcome at both ends, and its messages all arrive before those of the next.
//
// The last resort is TCP, which the leader sets up (TcpRailSetup). A follower that has no candidate at all asks for it
// with an empty LinkOffer. If HCCL_TRANSPORTS rules TCP out, the communicator fails.
//
// The result goes into the TransportTable, where the engine finds it. If the transport has failover, LinkFailover then
// watches the lane, and has the leader start further rounds with the same transport.

#include <list>
#include <set>

#include "control/connect/link_failover.h"

namespace hccl::control {

struct LinkOffer {
  static constexpr auto kType = MessageType::kLinkOffer;
  platform::Lane lane;
  std::string offer;
};

struct LinkAccepted {
  static constexpr auto kType = MessageType::kLinkAccepted;
  platform::Lane lane;
};

struct LinkReady {
  static constexpr auto kType = MessageType::kLinkReady;
  platform::Lane lane;
};

struct LinkDeclined {
  static constexpr auto kType = MessageType::kLinkDeclined;
  platform::Lane lane;
  bool is_echo;
  Error reason;
};

class LinkNegotiator final : ControlBus::Observer {
 public:
  LinkNegotiator(ControlBus& bus, const PeerRoutes& peer_routes, const Settings& settings, TransportTable& transports,
                 TcpReconnector& reconnector, TcpReconnector::Observer& observer, Drain& drain);

  // May be called before the peer is connected.
  void request(int peer, platform::Lane lane);
  void on_connected(int peer);
  // Call it before the drain starts, so that the drain delivers what it sends.
  void on_leaving() { failover_.send_receipts(); }

  void add_waits(net::Poller& poller) const;
  void advance();

 private:
  enum class Stage : uint8_t { kIdle, kOffered, kAccepting, kAccepted, kReady, kDeclined };

  struct Round {
    bool is_polled() const { return stage == Stage::kAccepting || (stage == Stage::kAccepted && peer_has_accepted); }

    Stage stage = Stage::kIdle;
    bool peer_has_accepted = false;
    bool peer_is_ready = false;
    std::optional<Error> failure{};  // this end's own, if both have declined
  };

  // The failure of a transport that was expected to connect.
  struct Fault {
    std::string_view transport;
    Error reason;
  };

  struct Negotiation {
    platform::NetworkTransport& candidate() const { return *candidates.front(); }

    LaneKey key;
    std::list<platform::NetworkTransport*> candidates;  // those that have not been declined
    Round round{};
    std::vector<std::string> refusals{};
    std::optional<Fault> fault{};
  };

  std::list<platform::NetworkTransport*> in_common_with(int peer) const;
  // Only the first call for a lane has an effect.
  Negotiation& start(LaneKey key);
  void try_next_candidate(Negotiation& negotiation);
  void use_tcp(const Negotiation& negotiation);
  void on_tcp_attached(LaneKey key, size_t rails);
  void assign(LaneKey key, platform::Transport& transport, std::string_view how);

  // Does nothing while a round is running.
  void start_round(Negotiation& negotiation);
  // Runs one of the candidate's steps, and declines if it throws.
  void run_step(Negotiation& negotiation, const std::function<void()>& step);
  void poll(Negotiation& negotiation);
  void record_refusal(Negotiation& negotiation, int decliner, const Error& reason);
  void end_round_if_ready(Negotiation& negotiation);
  void end_declined_round(Negotiation& negotiation);

  // For a message that may be the first of a round.
  Negotiation& join(LaneKey key);
  // For any other. Throws Malformed unless a round is running.
  Negotiation& running(LaneKey key);
  void on_offer(LaneKey key, const LinkOffer& message);
  void on_accepted(LaneKey key, const LinkAccepted& message);
  void on_ready(LaneKey key, const LinkReady& message);
  void on_declined(LaneKey key, const LinkDeclined& message);
  void on_peer_closed(int peer) override;

  const PeerRoutes& peer_routes_;
  bool may_use_tcp_;
  TransportTable& transports_;
  LaneBus bus_;
  TcpRailSetup tcp_rail_setup_;
  LinkFailover failover_;

  std::set<LaneKey> requested_;  // lanes whose peer is not connected yet
  std::map<LaneKey, Negotiation> negotiations_;
  bool has_warned_ = false;
};

}  // namespace hccl::control
