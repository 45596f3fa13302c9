#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "control/bootstrap/listeners.h"
#include "control/bus/control_connection.h"
#include "control/connect/drain.h"
#include "control/connect/drain_acks.h"
#include "control/connect/linger.h"
#include "control/connect/link_negotiator.h"
#include "control/connect/relays.h"
#include "net/acceptor.h"

namespace hccl::control {

// The out-of-band control plane of one rank: the control thread ("hccl-control"), its event loop, and a control
// connection to each peer that it needs. A connection is made on first use, carries the messages of messages.h in
// order, and reports by closing that the peer is gone.
//
//   intra-node  A Unix packet socket. Both ends first send a ShmHello with the descriptors of their shared memory, so
//               this handshake also sets up the shm links.
//   inter-node  A ResumableSocket that the TcpReconnector keeps alive. The LinkNegotiator sets up data links over it.
//
// The event loop. Each step() sleeps in one poll(), and then
//   1. reads at most one message from each ready connection, and dispatches it;
//   2. accepts new connections;
//   3. tells the observers of peers that have been fenced;
//   4. starts the connections that other threads have requested;
//   5. advances link negotiation, TCP reconnection, relays and the drain;
//   6. flushes queued messages, and ticks the transports and the observers if that is due.
// An exception goes to the observers' on_error(), which fails the communicator. The loop then continues, because
// recovery needs the control thread.
//
// Observers. dispatch() gives drain and link messages to their owners, and every other message to every observer, in
// the order given to start(). If one throws, the later ones miss that event. Session's order matters in three places:
//   - FusionVoteService precedes Watchdog, so that a peer gets kFusionDisabled before a kProbeReply that would look
//     like a deadlock.
//   - Watchdog precedes Membership, which on kFailure checks whether this rank has already passed the failure on.
//   - Membership precedes RecoveryService and Replanner. They advance consensus on the very event that reports a lost
//     rank, and not on ticks, so Membership::gone() must already include that rank.
//
// Locking. mutex_ guards the members from connections_ to drained_, including each connection's send side, so any
// thread may send. The members after those belong to the control thread. Observers are called without mutex_, and may
// call the bus while they hold their own locks.
class ControlBus final : public platform::Connector, TcpReconnector::Observer {
 public:
  // Called on the control thread. Each observer gets every event, and ignores those that do not concern it.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void on_message(int /*peer*/, MessageType /*kind*/, Reader /*rest*/) {}
    virtual void on_peer_exit(int /*peer*/, PeerExit /*how*/) {}
    virtual void on_link_down(int /*peer*/, std::string_view /*how*/) {}
    virtual void on_link_restored(int /*peer*/) {}
    virtual void on_relay_change(int /*peer*/, bool /*is_needed*/) {}
    // The client closes its connection after one reply. An observer may move `reply` away, to call it later from any
    // thread.
    virtual void on_status_request(Reader /*inquiry*/, std::function<void(std::string_view)>& /*reply*/) {}
    virtual void on_tick() {}  // about twice a second
    virtual void on_error(const Error& /*error*/) noexcept {}
  };

  ControlBus(int rank, const PeerTable& peer_table, const Settings& settings, Listeners listeners,
             TransportTable& transports, const platform::Doorbell& engine);
  ~ControlBus() override { stop({}); }
  ControlBus(const ControlBus&) = delete;
  ControlBus& operator=(const ControlBus&) = delete;

  // `ring` lists all ranks in ring order, from this rank's successor to this rank. The order of `observers` matters.
  void start(std::span<const int> ring, std::vector<Observer*> observers);
  // Starts the Drain, which waits until the peers have what this rank has sent. Only the first call has an effect.
  void begin_drain(Drain::Timeouts timeouts) noexcept;
  // Blocks until the drain is over. Returns an error if some bytes may not have arrived.
  std::optional<Error> await_drain();
  // Waits for a drain that has begun, and for up to `max_relay_time` while others need this rank as a relay.
  void stop(Duration max_relay_time) noexcept;

  platform::Transport* reach(int peer, platform::Lane lane) override;
  platform::Outlet& outlet(std::span<const int> peers, platform::Lane lane) override {
    return transports_.outlet(peers, lane);
  }
  // Requests the control connection, without any data link. Returns false until it has been established.
  bool connect(int peer);
  // Whether the control connection has ever been established.
  bool has_connected(int peer) const { return has_connected_[static_cast<size_t>(peer)]; }
  TransportTable& transports() const { return transports_; }
  const PeerRoutes& peer_routes() const { return peer_routes_; }
  // For a peer on another host: what has become of each of its addresses. Else empty.
  std::string why_unreached(int peer) const { return reconnector_.why_unreached(peer); }

  // Returns false, and drops the message, if there is no control connection.
  bool send(int peer, std::string_view message) noexcept;
  // Like send(), but connects to the peer if necessary, and queues the message until then.
  void post(int peer, std::string message);
  // Sends to every connected peer before it returns. Peers that connect later get the message too, unless a newer one
  // of the same type has replaced it. A message floods to all ranks if each receiver broadcasts it again.
  void broadcast_sticky(std::string message);

  bool has_broadcast(MessageType kind);

  // On the control thread. Cuts off a peer that other ranks have given up, and that may still be running.
  void fence(int peer, PeerExit how);
  // On the control thread, for a peer that other ranks have seen exit: one refused connection then proves the exit.
  void expect_peer_exit(int peer) { reconnector_.expect_peer_exit(peer); }
  // Routes a message to the drain, the link negotiator or the observers.
  void dispatch(int peer, std::string_view message);
  // Routes a new TCP connection by the ConnectionPurpose in its first frame.
  void on_accepted(net::Acceptor::Accepted accepted);

 private:
  struct Connection {
    ControlConnection control;
    int peer;  // kUnknown for an accepted local connection until its ShmHello arrives
    bool is_outgoing;
    bool is_open = false;
  };
  struct LocalDialState {
    Time due;
    int refusals = 0;
  };
  struct ConnectRequest {
    int peer;
    std::optional<platform::Lane> lane;
  };
  using Connections = std::list<Connection>;
  static constexpr int kUnknown = -1;

  void request_connect(ConnectRequest request);
  ControlConnection* open_connection_to(int peer);
  void notify_observers(auto event, const auto&... arguments) const {
    for (Observer* observer : observers_) (observer->*event)(arguments...);
  }

  // An error fails the communicator, but the control thread goes on: recovery needs it.
  void run_guarded(auto work) noexcept {
    try {
      work();
    } catch (...) {
      on_failure(current_error());
      must_pause_ = true;
    }
  }

  void send_for_negotiator(int peer, std::string_view message);
  uint64_t send_and_get_offset(int peer, std::string_view message);
  void advance_drain();

  void serve() noexcept;
  bool is_still_needed();
  void step();
  net::Poller wait();
  void accept_local_connection();
  void answer_status_request(Reader request, std::function<void(std::string_view)> reply) const;
  void handle_connect_requests();
  void handle_connect_request(ConnectRequest request);
  void dial_those_due();
  // False if the peer is not there.
  bool dial_local(int peer, LocalDialState& state);
  bool send_hello(ControlConnection& control, int peer);
  void read_from(Connections::iterator connection);
  bool handle_hello(Connection& connection, net::Packet& packet);
  void mark_open(Connection& connection);
  void close(Connections::iterator connection);
  void handle_peer_exit(int peer, PeerExit how);

  bool open_control_connection(int peer) override;
  void on_peer_connected(int peer) override;
  void on_path_down(int peer, std::string_view how) override;
  void on_path_up(int peer) override;
  void on_relayed(int peer, bool is_relayed) override {
    notify_observers(&Observer::on_relay_change, peer, is_relayed);
  }
  void on_failure(const Error& error) noexcept override { notify_observers(&Observer::on_error, error); }

  int rank_;
  const PeerTable& peer_table_;
  TransportTable& transports_;
  const platform::Doorbell& engine_;
  std::vector<Observer*> observers_;
  platform::Doorbell wake_;
  Fd endpoint_;
  PeerRoutes peer_routes_;
  net::Acceptor acceptor_;
  TcpReconnector reconnector_;
  Relays relays_;
  LinkNegotiator negotiator_;
  Drain drain_;
  DrainAcks drain_acks_;
  std::set<int> watched_;  // the peers whose control connections get a sentinel
  bool must_pause_ = false;

  std::vector<std::atomic<uint8_t>> requested_;  // a bit for each lane, and one for the control connection
  std::vector<std::atomic<bool>> has_connected_;
  std::optional<Linger> linger_;
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;  // only the control thread changes the list of connections, so it walks it without this
  Connections connections_;
  std::vector<ConnectRequest> connect_requests_;
  std::vector<std::string> sticky_messages_;
  std::multimap<int, std::string> pending_messages_;  // for peers that are not connected yet
  std::optional<Drain::Timeouts> drain_request_;
  bool has_had_remote_connection_ = false;
  bool is_drained_ = false;
  std::condition_variable drained_;

  std::map<int, LocalDialState> dialing_;
  std::set<int> exited_peers_;
  std::deque<std::pair<int, PeerExit>>
      newly_fenced_;  // step() tells the observers, since fence() is called from within one
  std::map<int, int> lost_paths_;
  Time next_tick_;
  Time next_transport_tick_;
  std::thread thread_;
};

}  // namespace hccl::control
