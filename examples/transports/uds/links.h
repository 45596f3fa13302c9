#pragma once

#include <poll.h>

#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "platform/link/link.h"

// Each direction of a lane is a socket, on which a message is a header and then its bytes.
namespace hccl::uds {

using platform::Inlet;
using platform::Label;
using platform::Message;
using platform::Outlet;
using platform::Progress;

struct BufferSizes {
  size_t max_message_bytes;
  size_t slots;
};

struct Header {
  Label label;
  uint64_t bytes;
};

class SocketInlet final : public Inlet {
 public:
  SocketInlet(Fd socket, BufferSizes sizes);

  const Message* peek(size_t expected_bytes, std::byte* destination) noexcept override;
  bool release() noexcept override;
  void abandon() noexcept override { is_awaited_ = false; }

  // The event for which the last peek() is waiting.
  std::optional<pollfd> awaited_event() const;
  // The error that keeps it from ever going on, or 0.
  int link_error() const { return is_awaited_ ? error_number_ : 0; }
  uint64_t bytes_moved() const { return bytes_moved_; }

 private:
  // Whether `whole` has been filled.
  bool receive(std::span<std::byte> whole, size_t& filled) noexcept;

  Fd socket_;
  size_t max_message_bytes_;
  std::unique_ptr<std::byte[]> payload_;
  Header header_{};
  size_t header_filled_ = 0;
  size_t payload_filled_ = 0;
  Message message_;
  bool is_awaited_ = false;
  uint64_t bytes_moved_ = 0;
  int error_number_ = 0;
};

// Messages wait in a ring of slots until the kernel takes them. A full ring is the link's backpressure.
class SocketOutlet final : public Outlet {
 public:
  SocketOutlet(int peer, Fd socket, BufferSizes sizes);

  std::byte* reserve(size_t bytes) noexcept override;
  void commit(Label label) noexcept override;
  Progress flush() noexcept override;
  bool progress() noexcept override;
  void abandon() noexcept override { sent_ = committed_; }
  int awaited_peer() const noexcept override { return peer_; }

  std::optional<pollfd> awaited_event() const;
  int link_error() const { return is_empty() ? 0 : error_number_; }
  uint64_t bytes_moved() const { return bytes_moved_; }
  // The messages that the kernel has taken whole, and the others.
  uint64_t sent() const { return sent_; }
  size_t queued() const { return committed_ - sent_; }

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
  uint64_t bytes_moved_ = 0;
  int error_number_ = 0;
};

// Both directions of a lane.
struct Connection {
  // The events for which a blocked call is waiting.
  void add_events(std::pmr::vector<pollfd>& events) const;
  // Why that call will never go on.
  std::optional<std::string> find_error() const;
  // Whether no byte has moved since this was last asked. None is ever in flight, since the peer can at once read what
  // the kernel has taken.
  bool is_quiescent();

  SocketInlet inlet;
  SocketOutlet outlet;
  uint64_t bytes_when_asked = 0;
};

}  // namespace hccl::uds
