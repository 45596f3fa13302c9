#include "control/switchboard.h"

#include <algorithm>

#include "base/process.h"
#include "control/wire.h"

namespace hccl {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTickPeriod = 500ms;
constexpr Duration kRedialAfter = 20ms;
// A peer that refuses has gone. The redials give the reason time to arrive through other ranks.
constexpr int kRefusalsToDepart = 5;
constexpr int kCutOffsToDepart = 100;
constexpr size_t kMostSilentCallers = 64;

struct Hello {
  Secret job_id;
  int32_t from;
  int32_t to;
};

}  // namespace

Switchboard::Switchboard(int rank, const Roster& roster, const Settings& settings, Doors doors, Links& links,
                         const Doorbell& engine)
    : rank_(rank),
      roster_(roster),
      links_(links),
      engine_(engine),
      endpoint_(std::move(doors.endpoint)),
      interfaces_(std::move(doors.interfaces)),
      reception_(std::move(doors.listener), roster.job_id(), rank),
      lanes_(rank, roster, interfaces_, settings.transports.tcp, links,
             [this](int peer, std::string_view note) { send(peer, note); }),
      wished_(static_cast<size_t>(roster.size())),
      has_connected_(static_cast<size_t>(roster.size())) {}

void Switchboard::start(Observer& observer) {
  observer_ = &observer;
  thread_ = start_thread("hccl-control", [this] { serve(); });
}

void Switchboard::stop() noexcept {
  stopping_ = true;
  wake_.ring();
  if (thread_.joinable()) thread_.join();
}

void Switchboard::wish_for(Wish wish) {
  const auto bit = static_cast<uint8_t>(1U << (wish.lane ? static_cast<size_t>(*wish.lane) : kLanes));
  std::atomic<uint8_t>& wished = wished_[static_cast<size_t>(wish.peer)];
  if ((wished & bit) != 0) return;
  const std::lock_guard lock(mutex_);
  new_wishes_.push_back(wish);
  wished |= bit;
  wake_.ring();
}

Transport* Switchboard::reach(int peer, Lane lane) {
  Transport* const transport = links_.carrier(peer, lane);
  if (!transport) wish_for({peer, lane});
  return transport;
}

bool Switchboard::call(int peer) {
  wish_for({peer, std::nullopt});
  return has_connected_[static_cast<size_t>(peer)];
}

std::string Switchboard::why_unreached(int peer) {
  const std::lock_guard lock(mutex_);
  const auto found = dialling_reports_.find(peer);
  return found == dialling_reports_.end() ? "" : found->second;
}

bool Switchboard::send(int peer, std::string_view note) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(connections_, [&](const Connection& c) { return c.is_open && c.peer == peer; });
  return found != connections_.end() && found->line.send(note) == 0;
}

void Switchboard::announce(std::string note) {
  const std::lock_guard lock(mutex_);
  for (Connection& connection : connections_) {
    // A peer that this rank has dialled may already count itself connected.
    if (connection.is_open || connection.is_outgoing) connection.line.send(note);
  }
  announcements_.push_back(std::move(note));
}

void Switchboard::serve() noexcept {
  while (!stopping_) {
    try {
      step();
    } catch (...) {
      observer_->on_error(current_error());
      accepts_ = false;  // callers wait in the backlog, and hear the reason from other ranks
      dialling_.clear();
      lanes_.give_up();
      std::this_thread::sleep_for(1ms);
    }
  }
}

Poller Switchboard::wait() {
  Poller poller(next_tick_);
  poller.watch(wake_.descriptor());
  if (accepts_) {
    poller.watch(endpoint_);
    reception_.add_waits(poller);
  }
  for (const Connection& connection : connections_) poller.watch(connection.line.socket());
  for (const auto& [peer, state] : dialling_) {
    state.dialler ? state.dialler->add_waits(poller) : poller.wake_by(state.due);
  }
  lanes_.add_waits(poller);
  poller.wait();
  return poller;
}

void Switchboard::step() {
  const Poller poller = wait();
  if (poller.is_ready(wake_.descriptor())) wake_.silence();
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto connection = next++;
    if (poller.is_ready(connection->line.socket())) hear(connection, std::nullopt);
  }
  if (accepts_) {
    for (Reception::Arrival& arrival : reception_.advance(poller)) receive(std::move(arrival));
    if (poller.is_ready(endpoint_)) accept_local_caller();
  }
  take_wishes();
  dial_those_due();
  lanes_.advance();

  if (Clock::now() < next_tick_) return;
  next_tick_ = Clock::now() + kTickPeriod;
  observer_->on_tick();
  const std::lock_guard lock(mutex_);
  for (Connection& connection : connections_) connection.line.flush();
}

void Switchboard::accept_local_caller() {
  Fd socket = accept_from(endpoint_);
  if (!socket) return;
  const std::lock_guard lock(mutex_);
  if (static_cast<size_t>(std::ranges::count(connections_, kUnknown, &Connection::peer)) >= kMostSilentCallers) {
    connections_.erase(std::ranges::find(connections_, kUnknown, &Connection::peer));  // a real peer dials again
  }
  connections_.push_back({Line::local(std::move(socket)), kUnknown, false});
}

void Switchboard::receive(Reception::Arrival arrival) {
  if (arrival.frame.size() != sizeof(Hello)) return lanes_.on_rail(std::move(arrival.stream), arrival.frame);
  {
    const std::lock_guard lock(mutex_);
    connections_.push_back({Line::remote(std::move(arrival.stream)), kUnknown, false});
  }
  hear(std::prev(connections_.end()), Packet{std::move(arrival.frame), {}});
}

void Switchboard::take_wishes() {
  std::vector<Wish> wishes;
  {
    const std::lock_guard lock(mutex_);
    wishes.swap(new_wishes_);
  }
  for (const auto& [peer, lane] : wishes) {
    dialling_.try_emplace(peer);
    if (lane && !roster_.share_memory(rank_, peer)) lanes_.want(peer, *lane);
  }
}

void Switchboard::dial_those_due() {
  std::erase_if(dialling_, [&](const auto& entry) { return has_connected_[static_cast<size_t>(entry.first)].load(); });
  for (auto next = dialling_.begin(); next != dialling_.end();) {
    const int peer = next->first;
    Dialling& state = next++->second;
    if (state.due > Clock::now()) continue;
    if (roster_.share_memory(rank_, peer) ? dial_local(peer, state) : dial_remote(peer, state)) continue;
    state.due = Clock::now() + kRedialAfter;
    if (++state.refusals < kRefusalsToDepart) continue;
    dialling_.erase(peer);
    lanes_.on_departure(peer);
    observer_->on_departure(peer, false);
  }
}

bool Switchboard::dial_local(int peer, Dialling& state) {
  int error_number = 0;
  Fd socket = start_connecting(Address::local(roster_[peer].endpoint), {}, SOCK_SEQPACKET, error_number);
  state.due = Clock::now() + kRedialAfter;
  if (!socket) return error_number == EAGAIN;
  greet({Line::local(std::move(socket)), peer, true}, state);
  return true;
}

bool Switchboard::dial_remote(int peer, Dialling& state) {
  if (!state.dialler) {
    state.dialler.emplace(routes_to(roster_.contact(peer).addresses(), interfaces_), roster_.job_id(), peer);
  }
  if (std::optional<Dialler::Success> success = state.dialler->advance()) {
    state.dialler.reset();
    greet({Line::remote(std::move(success->stream)), peer, true, success->route}, state);
    return true;
  }
  const std::lock_guard lock(mutex_);
  dialling_reports_[peer] = state.dialler->report();
  if (!state.dialler->has_failed()) return true;
  if (state.dialler->has_stopped_waiting()) state.refusals = kRefusalsToDepart;
  const bool is_only_busy = state.dialler->was_cut_off() && ++state.cut_offs < kCutOffsToDepart;
  state.dialler.reset();
  state.due = Clock::now() + kRedialAfter;
  return is_only_busy;
}

void Switchboard::greet(Connection connection, Dialling& state) {
  const std::lock_guard lock(mutex_);
  const bool is_sent = send_hello(connection.line, connection.peer);
  if (is_sent) connections_.push_back(std::move(connection));
  state.due = is_sent ? Time::max() : Clock::now() + kRedialAfter;
}

// With the lock held, so that no announcement is missed. False if it must be tried again: the kernel limits the
// descriptors that all of a user's processes have in flight, and many ranks may be connecting at once.
bool Switchboard::send_hello(Line& line, int peer) {
  const int error_number =
      line.send(encode(Hello{roster_.job_id(), rank_, peer}), links_.shm().descriptors_for_peers());
  if (error_number == ETOOMANYREFS || error_number == EPIPE || error_number == ECONNRESET) return false;
  if (error_number != 0) throw system_error("greet a peer", error_number);
  for (const std::string& note : announcements_) line.send(note);
  return true;
}

// Takes the connection's next packet, unless one is given.
void Switchboard::hear(Connections::iterator connection, std::optional<Packet> packet) {
  try {
    if (!packet) packet = connection->line.receive();
    if (!packet) return;
    if (packet->bytes.empty() || (!connection->is_open && !hear_hello(*connection, *packet))) return close(connection);
    if (packet->bytes.empty()) return;
    if (connection->line.is_local() || !LaneBuilder::is_for_lanes(packet->bytes)) {
      observer_->on_note(connection->peer, packet->bytes);
    } else {
      lanes_.on_note(connection->peer, packet->bytes);
    }
  } catch (...) {
    observer_->on_error(current_error());  // first, so that a peer on this connection hears why
    close(connection);
  }
}

// Uses the packet up. False if the connection is to be closed.
bool Switchboard::hear_hello(Connection& connection, Packet& packet) {
  if (packet.bytes.size() != sizeof(Hello)) return false;
  const auto hello = Reader(std::exchange(packet.bytes, {})).get<Hello>();
  const int peer = hello.from;
  if (hello.job_id != roster_.job_id() || hello.to != rank_ || peer < 0 || peer >= roster_.size() || peer == rank_ ||
      connection.line.is_local() != roster_.share_memory(rank_, peer)) {
    return false;
  }
  std::atomic<bool>& has_connected = has_connected_[static_cast<size_t>(peer)];
  // When two ranks dial each other at once, the lower rank's call stands.
  const auto is_our_call = [&](const Connection& other) { return other.is_outgoing && other.peer == peer; };
  if (has_connected || (!connection.is_outgoing && rank_ < peer && std::ranges::any_of(connections_, is_our_call))) {
    return false;
  }
  if (packet.lost_descriptors) throw system_error("receive a peer's shared memory", EMFILE);
  if (connection.line.is_local() && packet.descriptors.size() != 3) throw Malformed();
  {
    const std::lock_guard lock(mutex_);
    if (!connection.is_outgoing && !send_hello(connection.line, peer)) return false;
    connection.peer = peer;
    connection.is_open = true;
    dialling_reports_.erase(peer);
  }
  if (connection.line.is_local()) {
    links_.shm().attach(peer, {std::move(packet.descriptors[0]), std::move(packet.descriptors[1]),
                               std::move(packet.descriptors[2]), peer_process(connection.line.socket())});
    for (const Lane lane : {Lane::kCollective, Lane::kPointToPoint}) links_.assign(peer, lane, links_.shm());
  }
  has_connected = true;
  engine_.ring();
  if (!connection.line.is_local()) lanes_.on_connected(peer, connection.route);
  return true;
}

void Switchboard::close(Connections::iterator connection) {
  const int peer = connection->peer;
  const bool was_open = connection->is_open;
  {
    const std::lock_guard lock(mutex_);
    connections_.erase(connection);
  }
  if (const auto found = dialling_.find(peer); found != dialling_.end()) {
    found->second.due = Clock::now() + kRedialAfter;
  }
  if (!was_open) return;
  lanes_.on_departure(peer);
  observer_->on_departure(peer, true);
}

}  // namespace hccl
