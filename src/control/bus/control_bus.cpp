#include "control/bus/control_bus.h"

#include <algorithm>

#include "base/process.h"
#include "base/serialize.h"

namespace hccl::control {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTickPeriod = 500ms;
constexpr Duration kTransportTickPeriod = 190ms;  // just under the TcpReconnector's wake-up period
constexpr Duration kRedialAfter = 20ms;
// A peer that refuses has gone. The redials give the reason time to arrive through other ranks.
constexpr int kMaxLocalRefusals = 5;
constexpr size_t kMaxUnauthenticatedLocal = 64;
// What has failed is tried again, and may fail at once for as long as descriptors or memory are short.
constexpr Duration kPauseAfterError = 10ms;
// Only peers within this ring distance, in either direction, get a sentinel. That bounds the descriptors they take.
constexpr size_t kMaxSentinelDistance = 4;

struct ShmHello {
  net::Secret job_id;
  int32_t from;
  int32_t to;
};

}  // namespace

ControlBus::ControlBus(int rank, const PeerTable& peer_table, const Settings& settings, Listeners listeners,
                       TransportTable& transports, const platform::Doorbell& engine)
    : rank_(rank),
      peer_table_(peer_table),
      transports_(transports),
      engine_(engine),
      endpoint_(std::move(listeners.endpoint)),
      peer_routes_(rank, peer_table, std::move(listeners.interfaces)),
      acceptor_(std::move(listeners.listener), peer_table.job_id(), rank),
      reconnector_(peer_routes_, settings.host_timeout, *this, wake_, engine),
      relays_(peer_routes_),
      negotiator_(peer_routes_, settings, transports, reconnector_, *this,
                  [this](int peer, std::string_view message) { send_for_negotiator(peer, message); }),
      drain_(peer_routes_, reconnector_,
             [this](int peer, std::string_view message) { return send_and_get_offset(peer, message); }),
      drain_acks_(reconnector_, [this](int peer, std::string_view message) { send(peer, message); }),
      requested_(static_cast<size_t>(peer_table.size())),
      has_connected_(static_cast<size_t>(peer_table.size())) {
  if (transports.verbs()) transports.verbs()->set_error_doorbell(wake_);
}

void ControlBus::start(std::span<const int> ring, std::vector<Observer*> observers) {
  for (size_t distance = 1; distance < ring.size(); ++distance) {
    if (std::min(distance, ring.size() - distance) <= kMaxSentinelDistance) watched_.insert(ring[distance - 1]);
  }
  observers_ = std::move(observers);
  thread_ = start_thread("hccl-control", [this] { serve(); });
}

void ControlBus::begin_drain(Drain::Timeouts timeouts) noexcept {
  const std::lock_guard lock(mutex_);
  if (drain_request_) return;
  drain_request_ = timeouts;
  // Shared memory has nothing to drain.
  is_drained_ = !has_had_remote_connection_;
  if (!is_drained_) wake_.ring();
}

std::optional<Error> ControlBus::await_drain() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [&] { return is_drained_ || !drain_request_; });
  return drain_.failure();
}

void ControlBus::advance_drain() {
  std::unique_lock lock(mutex_);
  if (!drain_request_ || is_drained_) return;
  const Drain::Timeouts timeouts = *drain_request_;
  lock.unlock();
  if (!drain_.advance(timeouts)) return;
  reconnector_.prepare_to_leave();
  lock.lock();
  is_drained_ = true;
  drained_.notify_all();
}

void ControlBus::stop(Duration max_relay_time) noexcept {
  if (!thread_.joinable()) return;
  linger_.emplace(rank_, max_relay_time);
  stopping_ = true;
  wake_.ring();
  thread_.join();
}

void ControlBus::request_connect(ConnectRequest request) {
  const auto bit = static_cast<uint8_t>(1U << (request.lane ? static_cast<size_t>(*request.lane) : platform::kLanes));
  std::atomic<uint8_t>& requested = requested_[static_cast<size_t>(request.peer)];
  if ((requested & bit) != 0) return;
  const std::lock_guard lock(mutex_);
  connect_requests_.push_back(request);
  requested |= bit;
  wake_.ring();
}

platform::Transport* ControlBus::reach(int peer, platform::Lane lane) {
  platform::Transport* const transport = transports_.transport_for(peer, lane);
  if (!transport) request_connect({peer, lane});
  return transport;
}

bool ControlBus::connect(int peer) {
  request_connect({peer, std::nullopt});
  return has_connected_[static_cast<size_t>(peer)];
}

// With the lock held.
ControlConnection* ControlBus::open_connection_to(int peer) {
  const auto found =
      std::ranges::find_if(connections_, [&](const Connection& c) { return c.is_open && c.peer == peer; });
  return found == connections_.end() ? nullptr : &found->control;
}

bool ControlBus::send(int peer, std::string_view message) noexcept {
  const std::lock_guard lock(mutex_);
  ControlConnection* const control = open_connection_to(peer);
  if (!control) return false;
  const bool is_sent = control->send(message);
  if (control->has_backlog()) wake_.ring();
  return is_sent;
}

// Returns the byte offset at which the message ends on the control connection, or 0 if there is no connection.
uint64_t ControlBus::send_and_get_offset(int peer, std::string_view message) {
  const std::lock_guard lock(mutex_);
  ControlConnection* const control = open_connection_to(peer);
  return control && control->send(message) ? control->bytes_queued() : 0;
}

// Data may follow some of these messages at once, and the peer cannot read it until it has the message. So the drain
// must deliver them as it does data.
void ControlBus::send_for_negotiator(int peer, std::string_view message) {
  const uint64_t position = send_and_get_offset(peer, message);
  const auto kind = Reader(message).get<MessageType>();
  if (kind == MessageType::kVerbsVerified || kind == MessageType::kFailoverResume || kind == MessageType::kAddedReady) {
    drain_.require_messages(peer, position);
  }
}

void ControlBus::post(int peer, std::string message) {
  request_connect({peer, std::nullopt});
  const std::lock_guard lock(mutex_);
  if (ControlConnection* const control = open_connection_to(peer)) {
    control->send(message);
    if (control->has_backlog()) wake_.ring();
  } else {
    pending_messages_.emplace(peer, std::move(message));
  }
}

void ControlBus::broadcast_sticky(std::string message) {
  const std::lock_guard lock(mutex_);
  for (Connection& connection : connections_) {
    // A peer that this rank has dialled may already count itself connected.
    if (connection.is_open || connection.is_outgoing) connection.control.send(message);
    if (connection.control.has_backlog()) wake_.ring();
  }
  std::erase_if(sticky_messages_, [&](const std::string& older) { return older.front() == message.front(); });
  sticky_messages_.push_back(std::move(message));
}

bool ControlBus::has_broadcast(MessageType kind) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(sticky_messages_,
                             [&](const std::string& message) { return Reader(message).get<MessageType>() == kind; });
}

void ControlBus::serve() noexcept {
  while (!stopping_ || is_still_needed()) {
    run_guarded([&] { step(); });
    if (std::exchange(must_pause_, false)) std::this_thread::sleep_for(kPauseAfterError);
  }
  run_guarded([&] {
    const std::lock_guard lock(mutex_);
    for (Connection& connection : connections_) connection.control.reset_if_behind();
  });
}

bool ControlBus::is_still_needed() {
  const std::lock_guard lock(mutex_);
  if (drain_request_ && !is_drained_) return true;
  const bool has_unsent_messages = std::ranges::any_of(connections_, [&](const Connection& connection) {
    return connection.is_open && has_connected_[static_cast<size_t>(connection.peer)] &&
           connection.control.has_backlog();
  });
  return linger_->should_continue(relays_.holds_bytes(), relays_.last_used(), has_unsent_messages);
}

net::Poller ControlBus::wait() {
  net::Poller poller(!newly_fenced_.empty() ? Time() : stopping_ ? Clock::now() + 1ms : next_tick_);
  poller.watch(wake_.descriptor());
  poller.watch(endpoint_);
  acceptor_.add_waits(poller);
  {
    const std::lock_guard lock(mutex_);
    for (const Connection& connection : connections_) connection.control.add_waits(poller);
  }
  for (const auto& [peer, state] : dialing_) poller.wake_by(state.due);
  reconnector_.add_waits(poller);
  relays_.add_waits(poller);
  negotiator_.add_waits(poller);
  drain_acks_.add_waits(poller);
  drain_.add_waits(poller);
  poller.wait();
  return poller;
}

void ControlBus::step() {
  const net::Poller poller = wait();
  if (poller.is_ready(wake_.descriptor())) wake_.drain();
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto connection = next++;
    if (connection->control.is_ready(poller)) run_guarded([&] { read_from(connection); });
  }
  run_guarded([&] {
    for (net::Acceptor::Accepted& accepted : acceptor_.advance(poller)) {
      run_guarded([&] { on_accepted(std::move(accepted)); });
    }
  });
  if (poller.is_ready(endpoint_)) run_guarded([&] { accept_local_connection(); });
  while (!newly_fenced_.empty()) {
    const auto [peer, how] = newly_fenced_.front();
    newly_fenced_.pop_front();
    handle_peer_exit(peer, how);
  }
  handle_connect_requests();
  run_guarded([&] { dial_those_due(); });
  run_guarded([&] { negotiator_.advance(); });
  reconnector_.advance(poller);
  relays_.advance(poller);
  drain_acks_.advance();
  advance_drain();
  {
    const std::lock_guard lock(mutex_);
    for (Connection& connection : connections_) connection.control.flush();
  }

  const Time now = Clock::now();
  if (now >= next_transport_tick_) {
    next_transport_tick_ = now + kTransportTickPeriod;
    transports_.tick(now);
  }
  if (now < next_tick_) return;
  next_tick_ = now + kTickPeriod;
  notify_observers(&Observer::on_tick);
}

void ControlBus::accept_local_connection() {
  Fd socket = net::accept_from(endpoint_);
  if (!socket) return;
  const std::lock_guard lock(mutex_);
  if (static_cast<size_t>(std::ranges::count(connections_, kUnknown, &Connection::peer)) >= kMaxUnauthenticatedLocal) {
    connections_.erase(std::ranges::find(connections_, kUnknown, &Connection::peer));  // a real peer dials again
  }
  connections_.push_back({ControlConnection(std::move(socket)), kUnknown, false});
}

void ControlBus::on_accepted(net::Acceptor::Accepted accepted) {
  Reader frame(accepted.frame);
  switch (frame.get<ConnectionPurpose>()) {
    case ConnectionPurpose::kResume: return reconnector_.on_resume_request(std::move(accepted.connection), frame);
    case ConnectionPurpose::kRelay: return relays_.on_request(std::move(accepted.connection), frame);
    case ConnectionPurpose::kStatusRequest:
      return answer_status_request(frame,
                                   [connection = std::make_shared<net::FramedSocket>(std::move(accepted.connection))](
                                       std::string_view text) { connection->post(text); });
  }
}

void ControlBus::answer_status_request(Reader request, std::function<void(std::string_view)> reply) const {
  for (Observer* observer : observers_) observer->on_status_request(request, reply);
}

void ControlBus::handle_connect_requests() {
  std::vector<ConnectRequest> requests;
  {
    const std::lock_guard lock(mutex_);
    requests.swap(connect_requests_);
  }
  for (const ConnectRequest& request : requests) run_guarded([&] { handle_connect_request(request); });
}

void ControlBus::handle_connect_request(ConnectRequest request) {
  const auto is_open = [&](const Connection& connection) {
    return connection.is_open && connection.peer == request.peer;
  };
  if (exited_peers_.contains(request.peer)) return;
  const bool has_connection = std::ranges::any_of(connections_, is_open);
  if (peer_table_.share_memory(rank_, request.peer)) {
    if (!has_connection) dialing_.try_emplace(request.peer);
    return;
  }
  try {
    if (!has_connection && !open_control_connection(request.peer)) return;
  } catch (...) {
    const std::lock_guard lock(mutex_);
    connect_requests_.push_back(request);  // requested_ keeps callers from asking again
    throw;
  }
  if (request.lane) negotiator_.request(request.peer, *request.lane);
}

// Opens the inter-node control connection, whichever end asked for it. Messages queue on it until it has a socket.
bool ControlBus::open_control_connection(int peer) {
  {
    const std::lock_guard lock(mutex_);
    if (is_drained_) return false;  // this rank might be gone before its kDisconnect had left
    has_had_remote_connection_ = true;
  }
  Connection connection{ControlConnection(reconnector_.open(peer, TcpReconnector::kControlConnection)), peer, false};
  if (watched_.contains(peer)) reconnector_.open(peer, TcpReconnector::kSentinel);
  const std::lock_guard lock(mutex_);
  for (const std::string& message : sticky_messages_) connection.control.send(message);
  mark_open(connections_.emplace_back(std::move(connection)));
  return true;
}

// With the lock held.
void ControlBus::mark_open(Connection& connection) {
  connection.is_open = true;
  const auto [first, last] = pending_messages_.equal_range(connection.peer);
  for (auto next = first; next != last; ++next) connection.control.send(next->second);
  pending_messages_.erase(first, last);
}

void ControlBus::on_peer_connected(int peer) {
  has_connected_[static_cast<size_t>(peer)] = true;
  engine_.ring();
  drain_.add_peer(peer);
  negotiator_.on_connected(peer);
}

void ControlBus::on_path_down(int peer, std::string_view how) {
  if (++lost_paths_[peer] == 1) notify_observers(&Observer::on_link_down, peer, how);
}

void ControlBus::on_path_up(int peer) {
  if (--lost_paths_[peer] == 0) notify_observers(&Observer::on_link_restored, peer);
}

void ControlBus::dial_those_due() {
  for (auto next = dialing_.begin(); next != dialing_.end();) {
    const int peer = next->first;
    LocalDialState& state = next++->second;
    if (state.due > Clock::now() || dial_local(peer, state) || ++state.refusals < kMaxLocalRefusals) continue;
    dialing_.erase(peer);
    handle_peer_exit(peer, PeerExit::kUnreachable);
  }
}

bool ControlBus::dial_local(int peer, LocalDialState& state) {
  int error_number = 0;
  state.due = Clock::now() + kRedialAfter;
  Fd socket = net::start_connecting(net::Address::local(peer_table_[peer].endpoint), {}, SOCK_SEQPACKET, error_number);
  if (!socket) return error_number == EAGAIN || error_number == ENOMEM || error_number == ENOBUFS;
  Connection connection{ControlConnection(std::move(socket)), peer, true};
  const std::lock_guard lock(mutex_);
  if (!send_hello(connection.control, peer)) return true;
  connections_.push_back(std::move(connection));
  state.due = Time::max();
  return true;
}

// With the lock held, so that the peer misses no sticky broadcast. False if it must be tried again: the kernel limits
// the descriptors that all of a user's processes have in flight, and many ranks may be connecting at once.
bool ControlBus::send_hello(ControlConnection& control, int peer) {
  const int error_number = net::send_packet(control.socket(), encode(ShmHello{peer_table_.job_id(), rank_, peer}),
                                            transports_.shm().descriptors_for_peers());
  if (error_number == ETOOMANYREFS || error_number == EPIPE || error_number == ECONNRESET) return false;
  if (error_number != 0) throw system_error("send the handshake to a peer", error_number);
  for (const std::string& message : sticky_messages_) control.send(message);
  return true;
}

// An open connection stays open whatever is thrown, since the peer would take its closing for this rank's exit.
void ControlBus::read_from(Connections::iterator connection) {
  std::optional<net::Packet> packet = connection->control.receive();
  if (!packet) return;
  if (packet->bytes.empty()) return close(connection);
  if (connection->is_open) return dispatch(connection->peer, packet->bytes);
  bool is_kept = false;
  run_guarded([&] { is_kept = handle_hello(*connection, *packet); });
  if (!is_kept && !connection->is_open) close(connection);
}

void ControlBus::dispatch(int peer, std::string_view message) {
  Reader rest(message);
  const auto kind = rest.get<MessageType>();
  if (kind > MessageType::kLast) throw Malformed();
  if (kind == MessageType::kDrain) return drain_acks_.on_drain(peer, rest);
  if (kind == MessageType::kDrainAck) return drain_.on_ack(peer, rest);
  if (kind == MessageType::kDisconnect) drain_.on_disconnect(peer);
  if (!LinkNegotiator::handles(kind)) return notify_observers(&Observer::on_message, peer, kind, rest);
  if (peer_table_.share_memory(rank_, peer)) throw Malformed();
  if (!exited_peers_.contains(peer)) negotiator_.on_message(peer, kind, rest);
}

// False if the connection is to be closed.
bool ControlBus::handle_hello(Connection& connection, net::Packet& packet) {
  if (packet.bytes.size() != sizeof(ShmHello)) {
    if (Reader request(packet.bytes);
        !connection.is_outgoing && request.get<ConnectionPurpose>() == ConnectionPurpose::kStatusRequest) {
      std::unique_lock lock(mutex_);
      const auto socket = std::make_shared<Fd>(std::move(connection.control.socket()));
      lock.unlock();
      answer_status_request(request, [socket](std::string_view text) { net::send_packet(*socket, text); });
    }
    return false;
  }
  const auto hello = Reader(packet.bytes).get<ShmHello>();
  const int peer = hello.from;
  if (hello.job_id != peer_table_.job_id() || hello.to != rank_ || peer < 0 || peer >= peer_table_.size() ||
      peer == rank_ || !peer_table_.share_memory(rank_, peer)) {
    return false;
  }
  const auto is_its_connection = [&](const Connection& other) { return other.is_open && other.peer == peer; };
  const bool has_connected =
      has_connected_[static_cast<size_t>(peer)] || std::ranges::any_of(connections_, is_its_connection);
  // When two ranks dial each other at once, the lower rank's connection is kept.
  const auto is_our_connect = [&](const Connection& other) { return other.is_outgoing && other.peer == peer; };
  if (has_connected || (!connection.is_outgoing && rank_ < peer && std::ranges::any_of(connections_, is_our_connect))) {
    return false;
  }
  if (packet.descriptors.size() != 3) throw Malformed();
  {
    const std::lock_guard lock(mutex_);
    if (!connection.is_outgoing && !send_hello(connection.control, peer)) return false;
    connection.peer = peer;
    mark_open(connection);
  }
  dialing_.erase(peer);
  transports_.shm().attach(peer, {std::move(packet.descriptors[0]), std::move(packet.descriptors[1]),
                                  std::move(packet.descriptors[2]), net::peer_process(connection.control.socket())});
  for (size_t lane = 0; lane < platform::kLanes; ++lane)
    transports_.assign(peer, static_cast<platform::Lane>(lane), transports_.shm());
  has_connected_[static_cast<size_t>(peer)] = true;
  engine_.ring();
  return true;
}

void ControlBus::close(Connections::iterator connection) {
  const int peer = connection->peer;
  const bool was_open = connection->is_open;
  const bool was_local = connection->control.is_local();
  {
    const std::lock_guard lock(mutex_);
    connections_.erase(connection);
  }
  if (const auto found = dialing_.find(peer); found != dialing_.end()) {
    found->second.due = Clock::now() + kRedialAfter;
  }
  if (was_open) handle_peer_exit(peer, was_local ? PeerExit::kDied : reconnector_.on_closed(peer));
}

void ControlBus::fence(int peer, PeerExit how) {
  reconnector_.fence(peer, how);
  newly_fenced_.emplace_back(peer, how);
}

void ControlBus::handle_peer_exit(int peer, PeerExit how) {
  if (!exited_peers_.insert(peer).second) return;
  negotiator_.on_peer_exit(peer);
  drain_.on_peer_exit(peer);
  notify_observers(&Observer::on_peer_exit, peer, how);
}

}  // namespace hccl::control
