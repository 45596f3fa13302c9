#pragma once

// A transport owns links (link.h), and handles what concerns all of them: buffer registration, errors, and the
// cancellation of zero-copy.
//
// Cancellation. While a zero-copy message is in flight, a peer, the kernel or a NIC may access the caller's buffer. A
// call that fails cannot wait for the peer, which may be dead, yet its caller may free or overwrite the buffer at once.
// So the call first runs cancel_zero_copy(). Cancellation is permanent, and each transport does it in its own way:
//
//   shm    The sender cannot stop a reader, so it sets a flag in its segment. The receiver checks the flag after it has
//          read the buffer, and Inlet::release() then gives false.
//   tcp    The outlet stops sending, and copies what may need a replay out of the buffer. An inlet that has begun a
//          message in the caller's buffer delivers nothing more.
//   verbs  A connection with a message in a registered buffer moves its queue pairs to the error state, which stops the
//          NIC.
//
// Links between GPUs use a flag as shm does: RingControl::zero_copy_cancelled in device/ring.h.

#include <optional>
#include <span>
#include <string>

#include "platform/link/link.h"

namespace hccl::platform {

// Owns one rank's links to the peers that it reaches. They live as long as it does.
class Transport {
 public:
  struct Capabilities {
    // One outlet can serve several peers.
    bool fans_out = false;
    // Committed messages may stay in this process until Outlet::flush() is done, and move only while it is called.
    bool queues_messages = false;
    // Zero-copy works only with the buffers that have been passed to register_buffers().
    bool registers_buffers = false;
  };

  struct LinkError {
    int peer;
    std::string reason;
    bool is_callers_fault = false;  // a buffer is to blame, and not the network
  };

  // The memory that one running call reads and writes. Either may be empty, and they may overlap.
  struct Buffers {
    std::span<const std::byte> input;
    std::span<std::byte> output;
  };

  virtual ~Transport() = default;

  virtual std::string_view name() const noexcept = 0;
  // The name of the protocol that carries such a message. From any thread.
  virtual std::string_view protocol_for(size_t /*bytes*/) const noexcept { return "simple"; }
  virtual Capabilities capabilities() const noexcept = 0;
  virtual Inlet& inlet(int peer, Lane lane) = 0;
  virtual Outlet& outlet(std::span<const int> peers, Lane lane) = 0;

  // Cancels every zero-copy send and receive, for good. Call it before a failed call returns its buffers to the caller.
  // From then on no link touches them, whatever is asked of it.
  virtual void cancel_zero_copy() noexcept = 0;

  // Cancels zero-copy on one link whose peer has left, after its inlet or outlet was abandoned. Only hardware that goes
  // on reading or writing by itself needs more than that.
  virtual void cancel_zero_copy_to(int /*peer*/, Lane /*lane*/) noexcept {}

  // Call it after reading an intra-node peer's buffer other than through an Inlet. False once that peer has cancelled
  // zero-copy, so that what was read cannot be trusted.
  virtual bool is_zero_copy_valid(int /*peer*/) noexcept { return true; }

  // These register a call's buffers at its start, and deregister them at its end. Several calls may be running, with
  // the same buffers too.
  virtual void register_buffers(const Buffers& /*buffers*/) noexcept {}
  virtual void deregister_buffers(const Buffers& /*buffers*/) noexcept {}

  // Registers device memory at once, until deregister_buffers() gets it as an output. False if the hardware cannot
  // reach it.
  virtual bool register_device_memory(std::span<std::byte> /*memory*/) { return false; }

  // For a peer that has left: whether a message or an acknowledgement from it may still be in flight.
  virtual bool may_still_deliver(int /*peer*/, Lane /*lane*/) noexcept { return false; }

  // Reports a link that a call is waiting for, and that has failed for good. The engine asks a few times a second
  // during a stall.
  virtual std::optional<LinkError> find_link_error() { return std::nullopt; }
};

// Connects on first use.
class Connector {
 public:
  virtual ~Connector() = default;

  // Null until the lane's links to and from `peer` are connected; the doorbell rings then.
  virtual Transport* reach(int peer, Lane lane) = 0;

  // For peers that have been reached, over any mix of transports.
  virtual Outlet& outlet(std::span<const int> peers, Lane lane) = 0;
};

}  // namespace hccl::platform
