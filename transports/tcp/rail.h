#pragma once

#include <poll.h>
#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/fd.h"
#include "platform/link.h"

namespace hccl::tcp {

constexpr size_t kMostRails = 8;

// A shorter message travels whole on the first rail: cutting it would cost more system calls than it saves time.
constexpr size_t kShortestStriped = 16 << 10;

// Precedes each message on the first rail. The message is its parts in order, one on each rail. The sender alone
// decides how long they are.
struct Header {
  Label label;
  std::array<uint32_t, kMostRails> part_bytes;
};
static_assert(sizeof(Header) == 48);

// One socket of a link, over one pair of NICs. It carries both directions.
class Rail {
 public:
  Rail(Fd socket, double speed) : socket_(std::move(socket)), speed_(speed) {}

  // Only its ratio to the other rails' matters.
  double speed() const { return speed_; }

  // These give the bytes that moved, which is 0 also once that direction has ended.
  size_t send(std::span<iovec> pieces) noexcept;
  size_t receive(std::span<iovec> pieces) noexcept;

  bool can_send() const { return send_error_ == 0; }
  bool can_receive() const { return receive_error_ == 0; }
  void stop_receiving(int error_number) { receive_error_ = error_number; }
  std::string why_it_ended() const;

  // Whether all that the peer will ever send is in this host's kernel.
  bool has_hung_up() const noexcept;

  // Whether nothing is on its way to the peer, and nothing has moved since this was last asked.
  bool is_quiet() noexcept;

  // The bytes that the peer's host has yet to acknowledge.
  size_t backlog() const noexcept;

  pollfd event(short kind) const { return {socket_.get(), kind, 0}; }

 private:
  size_t bytes_moved(ssize_t result, int& error_number);

  Fd socket_;
  double speed_;
  bool has_moved_ = false;
  int send_error_ = 0;
  int receive_error_ = 0;
};

}  // namespace hccl::tcp
