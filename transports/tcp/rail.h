#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "platform/link/link.h"
#include "tcp/resumable_socket.h"

namespace hccl::tcp {

constexpr size_t kMaxRails = platform::RailWeights::kMaxRails;

// A shorter message travels whole on the first rail: striping it would cost more system calls than it saves time.
constexpr size_t kMinStripedBytes = 16 << 10;

// Precedes each message on the first rail. The message is its parts in order, one on each rail. The sender alone
// decides how long they are.
struct Header {
  platform::Label label;
  std::array<uint32_t, kMaxRails> part_bytes;
};
static_assert(sizeof(Header) == 48);

// One TCP connection of a link, meant for one pair of NICs.
struct Rail {
  ResumableSocket* operator->() const { return socket.get(); }

  std::shared_ptr<ResumableSocket> socket;
  double bytes_per_ns;
};

}  // namespace hccl::tcp
