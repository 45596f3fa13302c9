#pragma once

#include <thread>

#include "control/bootstrap/listeners.h"
#include "control/connect/linger.h"
#include "control/connect/shm_connector.h"
#include "control/connect/tcp_connector.h"

namespace hccl::control {

// The control thread of one rank ("hccl-control"), and its event loop. Each step() sleeps in one poll(), and then
//
//   1. reads at most one message from each ready control connection, and gives it to the bus;
//   2. accepts new connections, and reads their handshakes;
//   3. closes the peers that have been fenced;
//   4. starts the connections that other threads have requested;
//   5. advances link negotiation, TCP reconnection, relays and the drain;
//   6. ticks the transports and the observers if that is due;
//   7. tells the observers if more ranks are gone, and flushes queued messages.
//
// It is also the engine's Connector: a link that is missing becomes a request to this thread.
class ControlThread final : public platform::Connector {
 public:
  // `ring` lists all ranks in ring order, from this rank's successor to this rank.
  ControlThread(ControlBus& bus, const PeerRoutes& peer_routes, std::span<const int> ring, const Settings& settings,
                Listeners listeners, TransportTable& transports, const platform::Doorbell& engine);
  ~ControlThread() override { stop({}); }
  ControlThread(const ControlThread&) = delete;
  ControlThread& operator=(const ControlThread&) = delete;

  // Call it once the bus has all its handlers and observers.
  void start();
  // Waits for a drain that has begun, and for up to `max_relay_time` while others need this rank as a relay.
  void stop(Duration max_relay_time) noexcept;

  TcpConnector& tcp_connector() { return tcp_connector_; }

  platform::Transport* reach(int peer, platform::Lane lane) override;
  platform::Outlet& outlet(std::span<const int> peers, platform::Lane lane) override {
    return transports_.outlet(peers, lane);
  }

 private:
  void serve() noexcept;
  bool is_still_needed();
  net::Poller wait();
  void step();
  void read_from(int peer);
  void close_fenced_peers();
  void connect(ControlBus::ConnectRequest request);
  void tick();

  ControlBus& bus_;
  const PeerTable& peer_table_;
  TransportTable& transports_;
  ShmConnector shm_connector_;
  TcpConnector tcp_connector_;

  std::optional<Linger> linger_;  // set before `is_stopping_`
  std::atomic<bool> is_stopping_{false};
  Time next_tick_;
  Time next_transport_tick_;
  std::thread thread_;
};

}  // namespace hccl::control
