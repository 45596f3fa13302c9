#include "control/control_thread.h"

#include "base/process.h"

namespace hccl::control {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTickPeriod = 500ms;
constexpr Duration kTransportTickPeriod = 190ms;  // just under the TcpReconnector's wake-up period
// What has failed is tried again, and may fail at once for as long as descriptors or memory are short.
constexpr Duration kPauseAfterError = 10ms;

}  // namespace

ControlThread::ControlThread(ControlBus& bus, const PeerRoutes& peer_routes, std::span<const int> ring,
                             const Settings& settings, Listeners listeners, TransportTable& transports,
                             const platform::Doorbell& engine)
    : bus_(bus),
      peer_table_(peer_routes.peer_table()),
      transports_(transports),
      shm_connector_(bus, peer_table_, transports, std::move(listeners.endpoint)),
      tcp_connector_(bus, peer_routes, ring, settings, transports, std::move(listeners.listener), engine) {}

void ControlThread::start() {
  thread_ = start_thread("hccl-control", [this] { serve(); });
}

void ControlThread::stop(Duration max_relay_time) noexcept {
  if (!thread_.joinable()) return;
  linger_.emplace(bus_.rank(), max_relay_time);
  is_stopping_ = true;
  bus_.doorbell().ring();
  thread_.join();
}

platform::Transport* ControlThread::reach(int peer, platform::Lane lane) {
  platform::Transport* const transport = transports_.transport_for(peer, lane);
  if (!transport) bus_.request_connect({peer, lane});
  return transport;
}

void ControlThread::serve() noexcept {
  while (!is_stopping_ || is_still_needed()) {
    const uint64_t errors = bus_.errors();
    bus_.run_guarded([&] { step(); });
    if (bus_.errors() != errors) std::this_thread::sleep_for(kPauseAfterError);
  }
  bus_.run_guarded([&] { bus_.connections().reset_those_behind(); });
}

bool ControlThread::is_still_needed() {
  if (tcp_connector_.is_draining()) return true;
  const bool has_unsent_messages = bus_.connections().has_backlog([&](int peer) { return bus_.has_connected(peer); });
  const Relays& relays = tcp_connector_.relays();
  return linger_->should_continue(relays.holds_bytes(), relays.last_used(), has_unsent_messages);
}

net::Poller ControlThread::wait() {
  net::Poller poller(is_stopping_ ? Clock::now() + 1ms : next_tick_);
  poller.watch(bus_.doorbell().descriptor());
  bus_.connections().add_waits(poller);
  shm_connector_.add_waits(poller);
  tcp_connector_.add_waits(poller);
  poller.wait();
  if (poller.is_ready(bus_.doorbell().descriptor())) bus_.doorbell().drain();
  return poller;
}

void ControlThread::step() {
  const net::Poller poller = wait();
  for (const int peer : bus_.connections().ready_open(poller)) {
    bus_.run_guarded([&] { read_from(peer); });
    close_fenced_peers();  // before their own messages are read
  }
  bus_.run_guarded([&] { tcp_connector_.accept(poller); });
  shm_connector_.receive(poller);
  close_fenced_peers();
  for (const ControlBus::ConnectRequest& request : bus_.take_connect_requests()) {
    bus_.run_guarded([&] { connect(request); });
  }
  bus_.run_guarded([&] { shm_connector_.dial_those_due(); });
  bus_.run_guarded([&] { tcp_connector_.advance(poller); });
  bus_.run_guarded([&] { tick(); });
  bus_.publish_view();
  bus_.connections().flush();
}

// The connection stays open whatever a handler throws, since the peer would take its closing for this rank's exit.
void ControlThread::read_from(int peer) {
  ControlConnection& connection = *bus_.connections().find_open(peer);
  const std::optional<net::Packet> packet = connection.receive();
  if (!packet) return;
  if (!packet->bytes.empty()) return bus_.dispatch(peer, packet->bytes);
  const bool is_local = connection.is_local();
  bus_.connections().remove_open(peer);
  bus_.close_peer(peer, is_local ? PeerExit::kDied : tcp_connector_.on_closed(peer));
}

void ControlThread::close_fenced_peers() {
  while (const auto fenced = bus_.take_fenced()) {
    bus_.run_guarded([&] { tcp_connector_.fence(fenced->first, fenced->second); });
    bus_.run_guarded([&] { bus_.close_peer(fenced->first, fenced->second); });
  }
}

void ControlThread::connect(ControlBus::ConnectRequest request) {
  if (bus_.peer_states().is_closed(request.peer)) return;
  if (peer_table_.share_memory(bus_.rank(), request.peer)) {
    shm_connector_.request(request.peer);
  } else {
    tcp_connector_.request(request);
  }
}

void ControlThread::tick() {
  const Time now = Clock::now();
  if (now >= next_transport_tick_) {
    next_transport_tick_ = now + kTransportTickPeriod;
    transports_.tick(now);
  }
  if (now >= next_tick_) {
    next_tick_ = now + kTickPeriod;
    bus_.notify(&ControlBus::Observer::on_tick);
  }
}

}  // namespace hccl::control
