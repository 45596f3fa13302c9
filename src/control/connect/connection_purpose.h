#pragma once

#include <cstdint>

namespace hccl::control {

// A connection over TCP starts with one of these, after the hello.
enum class ConnectionPurpose : uint8_t {
  kResume,         // a new socket for a ResumableSocket; see TcpReconnector
  kRelay,          // the rank to relay to, and whether the connection is for a rail
  kStatusRequest,  // StatusRequest
};

}  // namespace hccl::control
