#pragma once

#include <map>

#include "control/connect/drain.h"

namespace hccl::control {

// The receiving side of a Drain. It sends DrainAck, which tells a peer how many bytes this process has received on
// each connection. It answers DrainRequest once it has all the requested bytes. It also acks periodically while a peer
// is relayed: TCP acknowledgements then come only from the relay, which may be gone by the time that the sender drains.
//
// It runs on the control thread.
class DrainAcks {
 public:
  DrainAcks(ControlBus& bus, const TcpReconnector& reconnector);

  void add_waits(net::Poller& poller) const;
  void advance();

 private:
  using Positions = std::map<std::shared_ptr<tcp::ResumableSocket>, uint64_t>;

  void on_request(int peer, const DrainRequest& request);
  void send_ack(int peer) const;
  void ack_relayed();

  ControlBus& bus_;
  const TcpReconnector& reconnector_;
  std::map<int, Positions> requests_;
  std::map<int, uint64_t> reported_bytes_;  // of all rails of a relayed peer
  Time next_relayed_ack_;
};

}  // namespace hccl::control
