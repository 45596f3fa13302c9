#include "control/bus/connection_table.h"

#include <algorithm>
#include <cassert>

namespace hccl::control {
namespace {

MessageType type_of(std::string_view message) { return static_cast<MessageType>(message.front()); }

ControlConnection* find_in(std::map<int, ControlConnection>& connections, int peer) {
  const auto found = connections.find(peer);
  return found == connections.end() ? nullptr : &found->second;
}

std::vector<int> ready_in(const std::map<int, ControlConnection>& connections, const net::Poller& poller) {
  std::vector<int> peers;
  for (const auto& [peer, connection] : connections) {
    if (connection.is_ready(poller)) peers.push_back(peer);
  }
  return peers;
}

}  // namespace

bool ConnectionTable::send_on(ControlConnection& connection, std::string_view message) noexcept {
  const bool is_sent = connection.send(message);
  if (connection.has_backlog()) control_thread_.ring();
  return is_sent;
}

bool ConnectionTable::send(int peer, std::string_view message) noexcept {
  const LockGuard lock(mutex_);
  ControlConnection* const connection = find_in(open_, peer);
  return connection && send_on(*connection, message);
}

uint64_t ConnectionTable::send_and_get_offset(int peer, std::string_view message) {
  const LockGuard lock(mutex_);
  ControlConnection* const connection = find_in(open_, peer);
  const bool is_sent = connection && send_on(*connection, message);
  return is_sent ? connection->bytes_queued() : 0;
}

void ConnectionTable::post(int peer, std::string message) {
  const LockGuard lock(mutex_);
  if (ControlConnection* const connection = find_in(open_, peer)) {
    send_on(*connection, message);
  } else {
    pending_messages_.emplace(peer, std::move(message));
  }
}

void ConnectionTable::broadcast_sticky(std::string message) {
  const LockGuard lock(mutex_);
  for (auto& [peer, connection] : open_) send_on(connection, message);
  for (auto& [peer, connection] : dialled_) send_on(connection, message);
  std::erase_if(sticky_messages_, [&](const std::string& older) { return type_of(older) == type_of(message); });
  sticky_messages_.push_back(std::move(message));
}

bool ConnectionTable::has_broadcast(MessageType type) const {
  const LockGuard lock(mutex_);
  return std::ranges::find(sticky_messages_, type, type_of) != sticky_messages_.end();
}

bool ConnectionTable::add(Connections& connections, int peer, ControlConnection connection,
                          const Handshake& handshake) {
  assert(!connections.contains(peer));
  // The node is allocated first: once the handshake is out, the peer would take a closing for this rank's exit.
  Connections node;
  ControlConnection& added = node.emplace(peer, std::move(connection)).first->second;
  if (handshake && !handshake(added)) return false;
  for (const std::string& message : sticky_messages_) added.send(message);
  connections.merge(node);
  return true;
}

void ConnectionTable::send_pending(int peer) {
  const auto [first, last] = pending_messages_.equal_range(peer);
  for (auto next = first; next != last; ++next) open_.at(peer).send(next->second);
  pending_messages_.erase(first, last);
}

bool ConnectionTable::add_open(int peer, ControlConnection connection, const Handshake& handshake) {
  const LockGuard lock(mutex_);
  const bool is_added = add(open_, peer, std::move(connection), handshake);
  if (is_added) send_pending(peer);
  return is_added;
}

bool ConnectionTable::add_dialled(int peer, ControlConnection connection, const Handshake& handshake) {
  const LockGuard lock(mutex_);
  return add(dialled_, peer, std::move(connection), handshake);
}

void ConnectionTable::open_dialled(int peer) {
  const LockGuard lock(mutex_);
  assert(dialled_.contains(peer) && !open_.contains(peer));
  open_.insert(dialled_.extract(peer));
  send_pending(peer);
}

void ConnectionTable::remove_dialled(int peer) {
  const LockGuard lock(mutex_);
  dialled_.erase(peer);
}

void ConnectionTable::remove_open(int peer) {
  const LockGuard lock(mutex_);
  open_.erase(peer);
}

ControlConnection* ConnectionTable::find_open(int peer) {
  const LockGuard lock(mutex_);
  return find_in(open_, peer);
}

ControlConnection* ConnectionTable::find_dialled(int peer) {
  const LockGuard lock(mutex_);
  return find_in(dialled_, peer);
}

std::vector<int> ConnectionTable::ready_open(const net::Poller& poller) const {
  const LockGuard lock(mutex_);
  return ready_in(open_, poller);
}

std::vector<int> ConnectionTable::ready_dialled(const net::Poller& poller) const {
  const LockGuard lock(mutex_);
  return ready_in(dialled_, poller);
}

bool ConnectionTable::has_backlog(const std::function<bool(int peer)>& is_chosen) const {
  const LockGuard lock(mutex_);
  return std::ranges::any_of(open_,
                             [&](const auto& entry) { return entry.second.has_backlog() && is_chosen(entry.first); });
}

void ConnectionTable::add_waits(net::Poller& poller) const {
  const LockGuard lock(mutex_);
  for (const auto& [peer, connection] : open_) connection.add_waits(poller);
  for (const auto& [peer, connection] : dialled_) connection.add_waits(poller);
}

void ConnectionTable::flush() {
  const LockGuard lock(mutex_);
  for (auto& [peer, connection] : open_) connection.flush();
  for (auto& [peer, connection] : dialled_) connection.flush();
}

void ConnectionTable::reset_those_behind() {
  const LockGuard lock(mutex_);
  for (auto& [peer, connection] : open_) connection.reset_if_behind();
}

}  // namespace hccl::control
