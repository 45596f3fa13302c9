#include "control/switchboard.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "base/process.h"
#include "control/wire.h"

namespace hccl {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTickPeriod = 500ms;
constexpr Duration kRedialAfter = 20ms;
// A peer that refuses has gone. The redials give the reason time to arrive through other ranks.
constexpr int kRefusalsToDepart = 5;
constexpr size_t kMostSilentCallers = 64;

struct Hello {
  Secret job_id;
  int32_t from;
  int32_t to;
};

}  // namespace

Switchboard::Switchboard(int rank, const Roster& roster, Fd endpoint, shm::ShmTransport& transport,
                         const Doorbell& engine)
    : rank_(rank),
      roster_(roster),
      transport_(transport),
      engine_(engine),
      endpoint_(std::move(endpoint)),
      is_wanted_(static_cast<size_t>(roster.size())),
      is_attached_(static_cast<size_t>(roster.size())) {}

void Switchboard::start(Listener& listener) {
  listener_ = &listener;
  thread_ = start_thread("hccl-control", [this] { serve(); });
}

void Switchboard::stop() noexcept {
  stopping_ = true;
  wake_.ring();
  if (thread_.joinable()) thread_.join();
}

Transport* Switchboard::reach(int peer, Lane /*lane*/) {
  const auto index = static_cast<size_t>(peer);
  if (is_attached_[index]) return &transport_;
  if (!is_wanted_[index]) {
    const std::lock_guard lock(mutex_);
    newly_wanted_.push_back(peer);
    is_wanted_[index] = true;
    wake_.ring();
  }
  return nullptr;
}

bool Switchboard::send(int peer, std::string_view note) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(connections_, [&](const Connection& c) { return c.is_open && c.peer == peer; });
  return found != connections_.end() && send_packet(found->socket, note) == 0;
}

void Switchboard::announce(std::string note) {
  const std::lock_guard lock(mutex_);
  for (const Connection& connection : connections_) {
    // A peer that this rank has dialled may already count itself connected.
    if (connection.is_open || connection.is_outgoing) send_packet(connection.socket, note);
  }
  announcements_.push_back(std::move(note));
}

void Switchboard::serve() noexcept {
  while (!stopping_) {
    try {
      step();
    } catch (...) {
      listener_->on_error(current_error());
      accepts_ = false;  // callers wait in the backlog, and hear the reason from other ranks
      dialling_.clear();
      std::this_thread::sleep_for(1ms);
    }
  }
}

void Switchboard::step() {
  std::vector<pollfd> watched{{wake_.descriptor().get(), POLLIN, 0}, {accepts_ ? endpoint_.get() : -1, POLLIN, 0}};
  for (const Connection& connection : connections_) watched.push_back({connection.socket.get(), POLLIN, 0});
  poll(watched.data(), watched.size(), static_cast<int>((dialling_.empty() ? kTickPeriod : kRedialAfter) / 1ms));

  auto event = watched.begin() + 2;
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto connection = next++;
    try {
      if (event++->revents != 0 && !hear(*connection)) close(connection);
    } catch (...) {
      listener_->on_error(current_error());  // first, so that a peer on this connection hears why
      close(connection);
    }
  }
  if (watched[0].revents != 0) wake_.silence();
  if (watched[1].revents != 0) accept_caller();
  dial_those_due();
  if (Clock::now() >= next_tick_) {
    next_tick_ = Clock::now() + kTickPeriod;
    listener_->on_tick();
  }
}

void Switchboard::accept_caller() {
  Fd socket = accept_from(endpoint_);
  if (!socket) return;
  const std::lock_guard lock(mutex_);
  if (static_cast<size_t>(std::ranges::count(connections_, kUnknown, &Connection::peer)) >= kMostSilentCallers) {
    connections_.erase(std::ranges::find(connections_, kUnknown, &Connection::peer));  // a real peer dials again
  }
  connections_.push_back({std::move(socket), kUnknown, false});
}

void Switchboard::dial_those_due() {
  {
    const std::lock_guard lock(mutex_);
    for (; !newly_wanted_.empty(); newly_wanted_.pop_back()) dialling_.try_emplace(newly_wanted_.back());
  }
  std::erase_if(dialling_, [&](const auto& entry) { return is_attached_[static_cast<size_t>(entry.first)].load(); });
  for (auto next = dialling_.begin(); next != dialling_.end();) {
    const auto& [peer, state] = *next++;
    if (state.due <= Clock::now()) dial(peer);
  }
}

void Switchboard::dial(int peer) {
  Dialling& state = dialling_[peer];
  int error_number = 0;
  if (Fd socket = connect_to(Address::local(roster_[peer].endpoint), SOCK_SEQPACKET, {}, error_number)) {
    const std::lock_guard lock(mutex_);
    const bool is_sent = send_hello(socket, peer);
    if (is_sent) connections_.push_back({std::move(socket), peer, true});
    state.due = is_sent ? Time::max() : Clock::now() + kRedialAfter;
  } else if (error_number == EAGAIN || ++state.refusals < kRefusalsToDepart) {
    state.due = Clock::now() + kRedialAfter;
  } else {
    dialling_.erase(peer);
    listener_->on_departure(peer, false);
  }
}

// With the lock held, so that no announcement is missed. False if it must be tried again: the kernel limits the
// descriptors that all of a user's processes have in flight, and many ranks may be connecting at once.
bool Switchboard::send_hello(const Fd& socket, int peer) {
  const int error_number =
      send_packet(socket, encode(Hello{roster_.job_id(), rank_, peer}), transport_.descriptors_for_peers());
  if (error_number == ETOOMANYREFS || error_number == EPIPE || error_number == ECONNRESET) return false;
  if (error_number != 0) throw system_error("pass shared memory to a peer", error_number);
  for (const std::string& note : announcements_) send_packet(socket, note);
  return true;
}

bool Switchboard::hear(Connection& connection) {
  std::optional<Packet> packet = receive_packet(connection.socket);
  if (!packet) return true;
  if (packet->bytes.empty()) return false;
  if (!connection.is_open) return hear_hello(connection, *packet);
  listener_->on_note(connection.peer, packet->bytes);
  return true;
}

bool Switchboard::hear_hello(Connection& connection, Packet& packet) {
  if (packet.bytes.size() != sizeof(Hello)) return false;
  const auto hello = Reader(packet.bytes).get<Hello>();
  if (hello.job_id != roster_.job_id() || hello.to != rank_ || hello.from < 0 || hello.from >= roster_.size()) {
    return false;
  }
  const int peer = hello.from;
  std::atomic<bool>& is_attached = is_attached_[static_cast<size_t>(peer)];
  // When two ranks dial each other at once, the lower rank's call stands.
  const auto is_our_call = [&](const Connection& other) { return other.is_outgoing && other.peer == peer; };
  if (is_attached || (!connection.is_outgoing && rank_ < peer && std::ranges::any_of(connections_, is_our_call))) {
    return false;
  }

  if (packet.lost_descriptors) throw system_error("receive a peer's shared memory", EMFILE);
  if (packet.descriptors.size() != 3) throw Malformed();
  {
    const std::lock_guard lock(mutex_);
    if (!connection.is_outgoing && !send_hello(connection.socket, peer)) return false;
    connection.peer = peer;
    connection.is_open = true;
  }
  transport_.attach(peer, {std::move(packet.descriptors[0]), std::move(packet.descriptors[1]),
                           std::move(packet.descriptors[2]), peer_process(connection.socket)});
  is_attached = true;
  engine_.ring();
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
  if (was_open) listener_->on_departure(peer, true);
}

}  // namespace hccl
