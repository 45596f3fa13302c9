#pragma once

#include <list>

#include "control/bus/control_bus.h"
#include "control/connect/transport_table.h"

namespace hccl::control {

// Connects intra-node peers, on the control thread. Their control connection is a Unix packet socket, and its handshake
// also sets up the shared-memory links of all lanes:
//
//   dialling rank                                    accepting rank
//   ShmHello, with the descriptors of its memory ->  checks the job id and the ranks, and maps the memory
//   does the same                                <-  ShmHello
//
// An end refuses by closing the socket, and the dialler then tries again. If two ranks dial each other at once, the
// lower rank's connection is kept. `hccl status` connects to the same socket, and sends a status request instead.
class ShmConnector {
 public:
  ShmConnector(ControlBus& bus, const PeerTable& peer_table, TransportTable& transports, Fd endpoint)
      : bus_(bus), peer_table_(peer_table), transports_(transports), endpoint_(std::move(endpoint)) {}

  void request(int peer);
  void add_waits(net::Poller& poller) const;
  // Reads the handshakes that have arrived, and accepts a new socket.
  void receive(const net::Poller& poller);
  void dial_those_due();

 private:
  struct Dial {
    Time due;
    int refusals = 0;
  };

  // False if the peer is not there.
  bool dial(int peer, Dial& state);
  bool send_hello(ControlConnection& connection, int peer);
  // The sender of a hello that may open a connection, or nothing.
  std::optional<int> admit(const net::Packet& hello) const;
  void read_reply(int peer);
  // For the first packet of an accepted socket.
  void handle_request(ControlConnection connection, net::Packet& packet);
  void answer_status_request(Fd socket, const net::Packet& packet) const;
  void accept();
  void attach(int peer, net::Packet& hello);

  ControlBus& bus_;
  const PeerTable& peer_table_;
  TransportTable& transports_;
  Fd endpoint_;
  std::map<int, Dial> dials_;
  std::list<ControlConnection> unauthenticated_;  // oldest first
};

}  // namespace hccl::control
