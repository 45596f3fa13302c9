#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <utility>

#include "base/fd.h"
#include "platform/link/link.h"

// Each direction of a lane is a socket, on which a message is a header and then its bytes.
namespace hccl::uds {

struct Header {
  platform::Label label;
  uint64_t bytes;
};

class SocketInlet final : public platform::Inlet {
 public:
  SocketInlet(Fd socket, size_t max_message_bytes);

  const platform::Message* peek(size_t expected_bytes, std::byte* destination) noexcept override;
  bool release() noexcept override;
  void abandon() noexcept override { is_awaited_ = false; }

  // The event for which the last peek() is waiting.
  std::optional<pollfd> awaited_event() const;
  // The error that keeps it from ever going on, or 0.
  int link_error() const { return is_awaited_ ? error_number_ : 0; }
  // Whether no byte has moved since this was last asked.
  bool is_quiescent() { return std::exchange(is_quiescent_, true); }

 private:
  // Whether `whole` has been filled.
  bool receive(std::span<std::byte> whole, size_t& filled) noexcept;

  Fd socket_;
  size_t max_message_bytes_;
  std::unique_ptr<std::byte[]> payload_;
  Header header_{};
  size_t header_filled_ = 0;
  size_t payload_filled_ = 0;
  platform::Message message_;
  bool is_awaited_ = false;
  bool is_quiescent_ = true;
  int error_number_ = 0;
};

// Messages wait in a ring of slots until the kernel takes them. A full ring is the link's backpressure.
class SocketOutlet final : public platform::Outlet {
 public:
  SocketOutlet(int peer, Fd socket, size_t max_message_bytes, size_t slots);

  std::byte* reserve(size_t bytes) noexcept override;
  void commit(platform::Label label) noexcept override;
  platform::Progress flush() noexcept override;
  bool progress() noexcept override;
  void abandon() noexcept override { sent_ = committed_; }
  int awaited_peer() const noexcept override { return peer_; }

  std::optional<pollfd> awaited_event() const;
  int link_error() const { return is_empty() ? 0 : error_number_; }
  bool is_quiescent() { return std::exchange(is_quiescent_, true); }

 private:
  bool is_empty() const { return sent_ == committed_; }
  // Its header lies just before it.
  std::byte* payload_of(uint64_t message) const;

  int peer_;
  Fd socket_;
  size_t slot_bytes_;
  size_t slots_;
  std::unique_ptr<std::byte[]> ring_;
  size_t reserved_bytes_ = 0;
  uint64_t committed_ = 0;
  uint64_t sent_ = 0;
  size_t bytes_sent_ = 0;  // of the next message
  bool is_quiescent_ = true;
  int error_number_ = 0;
};

}  // namespace hccl::uds
