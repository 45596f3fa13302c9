#pragma once

#include "net/interfaces.h"
#include "topology/placement.h"

namespace hccl::control {

// How a rank can be reached. The ranks exchange these in the second bootstrap round.
struct PeerAddress {
  static PeerAddress decode(std::string_view payload);
  std::string encode() const;

  std::vector<net::Address> addresses() const;

  int32_t host = 0;  // the lowest rank whose memory it can share

  // These are left empty in a job that needs no network.
  uint16_t port = 0;
  std::vector<net::Interface> interfaces{};
  std::vector<topology::Nic> rdma_ports{};
  std::vector<std::string> transports{};  // the network transports beside TCP, best first
};

}  // namespace hccl::control
