#pragma once

#include <list>
#include <map>
#include <thread>

#include "control/roster.h"
#include "control/socket.h"
#include "shm/shm_transport.h"

namespace hccl {

// The control thread and its connections. A connection is made on first use: its handshake trades the two ranks'
// shared memory, and afterwards it carries short notes, and tells by closing that the peer is gone.
class Switchboard final : public Connector {
 public:
  // Called on the control thread.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_note(int peer, std::string_view note) = 0;
    virtual void on_departure(int peer, bool was_connected) = 0;
    virtual void on_tick() = 0;  // about twice a second
    virtual void on_error(const Error& error) noexcept = 0;
  };

  Switchboard(int rank, const Roster& roster, Fd endpoint, shm::ShmTransport& transport, const Doorbell& engine);
  ~Switchboard() override { stop(); }
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;

  void start(Listener& listener);
  void stop() noexcept;

  Transport* reach(int peer, Lane lane) override;
  Outlet& outlet(std::span<const int> peers, Lane lane) override { return transport_.outlet(peers, lane); }

  // False if there is no connection.
  bool send(int peer, std::string_view note) noexcept;
  // To every peer that is connected now, before it returns, and to each that connects later.
  void announce(std::string note);

 private:
  struct Connection {
    Fd socket;
    int peer;  // unknown for a caller that has yet to say hello
    bool is_outgoing;
    bool is_open = false;
  };
  struct Dialling {
    Time due;
    int refusals = 0;
  };
  using Connections = std::list<Connection>;
  static constexpr int kUnknown = -1;

  void serve() noexcept;
  void step();
  void accept_caller();
  void dial_those_due();
  void dial(int peer);
  bool send_hello(const Fd& socket, int peer);
  // False if the connection is to be closed.
  bool hear(Connection& connection);
  bool hear_hello(Connection& connection, Packet& packet);
  void close(Connections::iterator connection);

  int rank_;
  const Roster& roster_;
  shm::ShmTransport& transport_;
  const Doorbell& engine_;
  Listener* listener_ = nullptr;
  Fd endpoint_;
  bool accepts_ = true;
  Doorbell wake_;
  std::vector<std::atomic<bool>> is_wanted_;
  std::vector<std::atomic<bool>> is_attached_;
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;  // only the control thread changes the connections, so it reads them without this
  Connections connections_;
  std::vector<int> newly_wanted_;
  std::vector<std::string> announcements_;

  std::map<int, Dialling> dialling_;
  Time next_tick_;
  std::thread thread_;
};

}  // namespace hccl
