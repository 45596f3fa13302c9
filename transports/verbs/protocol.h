#pragma once

// The wire protocol of a verbs link, and its credit-based flow control.
//
// Each end has a ring of bytes that its peer fills with RDMA writes. The last write of a message on each rail carries
// an ImmData as immediate data, and only its completion says that the bytes are there: no order is assumed within a
// write. Every message starts with a Header on the first rail, whose Delivery says how the payload travels:
//
//   kEager     The eager protocol, for short messages: one write of header and payload.
//   kStriped   A part is written on each rail, from the sender's own ring or from a registered buffer of the caller.
//   kZeroCopy  The rendezvous protocol, for a registered buffer that the receiver only stores. The sender writes a
//              ReadDescriptor. The receiver fetches the payload with RDMA reads, and acknowledges it.
//
//   sender (VerbsOutlet)                            receiver (VerbsInlet)
//   waits for credit
//   writes the message, with `ends_message`   -->   peek()
//   kZeroCopy: may reuse its buffer           <--   `acked` + 1, sent as soon as the reads have completed
//   gets the credit back                      <--   `released` + 1, after release()
//
// Credits. The sender may have kWindow unreleased messages, and no more bytes than the ring's capacity; beyond that its
// caller sees backpressure. The receiver piggybacks its counts on every message in the other direction. Without such
// messages, it returns credits in an empty write after kCreditMessages messages or kCreditBytes bytes.
//
// Connection holds the counts of both directions. It has no lock: the mutex of its FailoverLink guards it.

#include <array>

#include "base/mapping.h"
#include "platform/link/link.h"
#include "platform/link/rail_weights.h"

namespace hccl::verbs {

constexpr size_t kMaxRails = platform::RailWeights::kMaxRails;
constexpr size_t kMaxPacketBytes = 4096;

// A shorter message travels whole on the first rail, and is copied.
constexpr size_t kMinStripedBytes = 32 << 10;
static_assert(kMinStripedBytes <= platform::kMinGuaranteedZeroCopyBytes);

// How many messages may be unreleased, as far as their sender knows.
constexpr int kWindow = 16;

// A receiver that has nothing to send holds back its credits until it has released this many messages or bytes. The
// window and the ring are that much larger than what a link promises to buffer.
constexpr int kCreditMessages = kWindow / 2;
constexpr size_t kCreditBytes = 16 << 10;

// Each ImmData consumes a posted receive. A peer that is not polling gets at most a window of messages, and for each of
// its own an acknowledgement and a credit. So its NIC never answers "receiver not ready" (RNR), however late the
// process is.
constexpr int kReceiveBatch = 16;
constexpr int kReceiveDepth = 3 * kWindow + kReceiveBatch;

// The counts wrap, and only those on the first rail mean anything.
struct ImmData {
  uint8_t ends_message;
  uint8_t released;  // messages
  uint8_t acked;     // zero-copy messages
  uint8_t rails;     // in the handshake: a bit for each that works
};
static_assert(sizeof(ImmData) == sizeof(uint32_t));

enum class Delivery : uint32_t { kEager, kStriped, kZeroCopy };

// Precedes each message in the ring.
struct alignas(32) Header {
  platform::Label label;
  uint32_t bytes;
  Delivery delivery;
};
static_assert(sizeof(Header) == 32);

// Follows the header of a kZeroCopy message, in place of the payload. It has a remote key for each rail.
struct ReadDescriptor {
  uint64_t address;
  std::array<uint32_t, kMaxRails> keys;
};

// Messages follow each other, and one that passes the ring's end runs on into spare bytes, and does not wrap. So both
// ends know where the next one starts.
class Ring {
 public:
  explicit Ring(size_t max_message_bytes)
      : max_message_bytes_(max_message_bytes),
        capacity_((kWindow - kCreditMessages) * footprint(divide_up(max_message_bytes, 2)) + kCreditBytes) {}

  static size_t footprint(size_t message_bytes) { return round_up(sizeof(Header) + message_bytes, 64); }

  size_t max_message_bytes() const { return max_message_bytes_; }
  size_t capacity() const { return capacity_; }
  size_t bytes() const { return capacity_ + footprint(max_message_bytes_); }
  size_t offset_of(uint64_t position) const { return position % capacity_; }

 private:
  size_t max_message_bytes_;
  size_t capacity_;
};

}  // namespace hccl::verbs
