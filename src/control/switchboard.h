#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "control/doors.h"
#include "control/lane_builder.h"
#include "control/line.h"
#include "control/reception.h"

namespace hccl {

// The control thread and its connections. A connection is made on first use. Within a host its handshake trades the
// two ranks' shared memory. Afterwards it carries short notes, and tells by closing that the peer is gone.
class Switchboard final : public Connector {
 public:
  // Called on the control thread.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void on_note(int peer, std::string_view note) = 0;
    virtual void on_departure(int peer, bool was_connected) = 0;
    virtual void on_tick() = 0;  // about twice a second
    virtual void on_error(const Error& error) noexcept = 0;
  };

  Switchboard(int rank, const Roster& roster, const Settings& settings, Doors doors, Links& links,
              const Doorbell& engine);
  ~Switchboard() override { stop(); }
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;

  void start(Observer& observer);
  void stop() noexcept;

  Transport* reach(int peer, Lane lane) override;
  Outlet& outlet(std::span<const int> peers, Lane lane) override { return links_.outlet(peers, lane); }
  // Asks for the control connection alone. False until it stands.
  bool call(int peer);
  Links& links() const { return links_; }
  // For a peer on another host: what has become of each of its addresses. Else empty.
  std::string why_unreached(int peer);

  // False if there is no connection.
  bool send(int peer, std::string_view note) noexcept;
  // To every peer that is connected now, before it returns, and to each that connects later.
  void announce(std::string note);

 private:
  struct Connection {
    Line line;
    int peer;  // unknown for a caller that has yet to say hello
    bool is_outgoing;
    std::optional<Route> route{};  // if it is outgoing, and to another host
    bool is_open = false;
  };
  struct Dialling {
    Time due;
    int refusals = 0;
    int cut_offs = 0;
    std::optional<Dialler> dialler;
  };
  struct Wish {
    int peer;
    std::optional<Lane> lane;
  };
  using Connections = std::list<Connection>;
  static constexpr int kUnknown = -1;

  void wish_for(Wish wish);

  void serve() noexcept;
  void step();
  Poller wait();
  void accept_local_caller();
  void receive(Reception::Arrival arrival);
  void take_wishes();
  void dial_those_due();
  // False if the peer is not there.
  bool dial_local(int peer, Dialling& state);
  bool dial_remote(int peer, Dialling& state);
  void greet(Connection connection, Dialling& state);
  bool send_hello(Line& line, int peer);
  void hear(Connections::iterator connection, std::optional<Packet> packet);
  bool hear_hello(Connection& connection, Packet& packet);
  void close(Connections::iterator connection);

  int rank_;
  const Roster& roster_;
  Links& links_;
  const Doorbell& engine_;
  Observer* observer_ = nullptr;
  Fd endpoint_;
  std::vector<Interface> interfaces_;
  Reception reception_;
  LaneBuilder lanes_;
  bool accepts_ = true;
  Doorbell wake_;

  std::vector<std::atomic<uint8_t>> wished_;  // a bit for each lane, and one for the control connection
  std::vector<std::atomic<bool>> has_connected_;
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;  // only the control thread changes the list of connections, so it walks it without this
  Connections connections_;
  std::vector<Wish> new_wishes_;
  std::vector<std::string> announcements_;
  std::map<int, std::string> dialling_reports_;

  std::map<int, Dialling> dialling_;
  Time next_tick_;
  std::thread thread_;
};

}  // namespace hccl
