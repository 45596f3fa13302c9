#pragma once

#include <list>

#include "control/connect/peer_routes.h"
#include "tcp/resumable_socket.h"

namespace hccl::control {

// What a relay tells its client, until it has connected it to the target or has closed the connection.
enum class RelayReply : uint8_t { kHostResponding, kRefused, kConnected };

// A TCP proxy on the control thread, for pairs of ranks that cannot reach each other. It forwards their bytes without
// interpreting them.
//
//   client (PathSearch)            relay
//   kRelay(target rank)     ->     dials the target
//                           <-     kHostResponding, now and then while the target's host answers
//                           <-     kConnected, after which it forwards both ways; or kRefused
class Relays {
 public:
  explicit Relays(const PeerRoutes& peer_routes) : peer_routes_(peer_routes) {}

  void on_request(net::FramedSocket client, Reader request);
  void add_waits(net::Poller& poller) const;
  void advance(const net::Poller& poller);

  // These two count only rails, and not control connections.
  Time last_used() const { return last_used_; }
  bool holds_bytes() const;

 private:
  struct RelayAttempt {
    net::FramedSocket client;
    net::Dialer dialer;
    Time next_reply;
    bool is_for_rail;
  };

  // From one end to the other.
  struct Flow {
    bool is_empty() const { return begin == end; }

    std::unique_ptr<char[]> buffer;
    size_t begin = 0;
    size_t end = 0;
    bool is_over = false;
  };

  struct Splice {
    std::array<Fd, 2> ends;
    bool is_for_rail;
    std::array<Flow, 2> flows{};  // indexed by the end that is read
  };

  // Each gives false once it has nothing left to do.
  bool advance(RelayAttempt& attempt);
  bool pump(Splice& splice, size_t from);

  const PeerRoutes& peer_routes_;
  std::list<RelayAttempt> attempts_;
  std::list<Splice> splices_;
  Time last_used_;
  Time next_check_;
};

}  // namespace hccl::control
