#pragma once

#include <functional>
#include <map>

#include "base/mutex.h"
#include "control/bus/control_connection.h"
#include "control/bus/messages.h"
#include "platform/wait/doorbell.h"

namespace hccl::control {

// A rank's control connections, and the messages that wait for one. Any thread may send; the rest is for the control
// thread.
//
// A peer has at most one open connection. It may also have a dialled one, whose handshake the peer has yet to answer.
// That takes sticky broadcasts too, since the peer may already count itself connected.
//
// mutex_ also guards each connection's send side. The control thread alone adds and removes connections and receives
// from them, so it may keep a pointer to one without the lock.
class ConnectionTable {
 public:
  // Sends a connection's first packet, and returns false if it cannot. It runs under the lock, so that no broadcast
  // falls between that packet and the connection's entry in the table.
  using Handshake = std::function<bool(ControlConnection&)>;

  // `control_thread` is rung when a connection has a backlog.
  explicit ConnectionTable(const platform::Doorbell& control_thread) : control_thread_(control_thread) {}

  // See ControlBus for these.
  bool send(int peer, std::string_view message) noexcept;
  uint64_t send_and_get_offset(int peer, std::string_view message);
  void post(int peer, std::string message);
  void broadcast_sticky(std::string message);
  bool has_broadcast(MessageType type) const;

  // These return false, and close the connection, if the handshake does.
  bool add_open(int peer, ControlConnection connection, const Handshake& handshake = {});
  bool add_dialled(int peer, ControlConnection connection, const Handshake& handshake);
  void open_dialled(int peer);
  void remove_dialled(int peer);
  void remove_open(int peer);

  // Null if there is none.
  ControlConnection* find_open(int peer);
  ControlConnection* find_dialled(int peer);
  // The peers whose connections have input.
  std::vector<int> ready_open(const net::Poller& poller) const;
  std::vector<int> ready_dialled(const net::Poller& poller) const;
  // Whether messages are queued on the open connection to any of the chosen peers.
  bool has_backlog(const std::function<bool(int peer)>& is_chosen) const;

  void add_waits(net::Poller& poller) const;
  void flush();
  // Call it before the connections close. See ControlConnection::reset_if_behind().
  void reset_those_behind();

 private:
  using Connections = std::map<int, ControlConnection>;

  bool add(Connections& connections, int peer, ControlConnection connection, const Handshake& handshake)
      REQUIRES(mutex_);
  bool send_on(ControlConnection& connection, std::string_view message) noexcept REQUIRES(mutex_);
  void send_pending(int peer) REQUIRES(mutex_);

  const platform::Doorbell& control_thread_;

  mutable Mutex mutex_;
  Connections open_ GUARDED_BY(mutex_);
  Connections dialled_ GUARDED_BY(mutex_);
  std::vector<std::string> sticky_messages_ GUARDED_BY(mutex_);  // oldest first
  std::multimap<int, std::string> pending_messages_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
