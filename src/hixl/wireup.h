#pragma once

#include "comm/session.h"
#include "rma/config.h"

namespace hccl::hixl {

// Wire-up: turns a socket between two endpoints into a session of two ranks, with the connecting end as rank 0. The
// socket carries the out-of-band messages. Both ends run the same steps, and block their thread:
//
//   1. negotiate the transports, compression and pool size
//   2. bootstrap, by Session::establish()
//   3. probe whether the devices can open each other's memory
//   4. wait for the data links, then for the other end to have its own
struct Wireup {
  // `rank` is 0 for the end that has connected, and 1 for the end that has accepted.
  static Wireup run(net::FramedSocket framed_socket, int rank, Settings settings, int device, const Deadline& deadline);

  platform::DeviceMemory probe;  // may stay registered with the NICs for as long as the session lives
  std::shared_ptr<comm::Session> session;
  std::unique_ptr<platform::Device> device;
  rma::RmaConfig rma_config{};
  int peer = 0;
  std::string description;  // of the peer
};

}  // namespace hccl::hixl
