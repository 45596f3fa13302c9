#pragma once

#include <memory>
#include <vector>

#include "verbs/rail.h"

namespace hccl::verbs {

using Rails = std::vector<std::unique_ptr<Rail>>;

// What the inlet and the outlet of a lane to one peer share: the rails, the rings, and the credits and acknowledgements
// in both directions. See protocol.h.
class Connection {
 public:
  using Tickets = std::array<Rail::Ticket, kMaxRails>;

  // `memory` is the ring that the peer writes, then the one from which this end writes to the same place in the peer's.
  Connection(Ring ring, Mapping memory, Rails rails);

  const Ring& ring() const { return ring_; }
  std::byte* incoming(uint64_t position) const { return memory_.data() + ring_.offset_of(position); }
  std::byte* outgoing(uint64_t position) const { return incoming(position) + ring_.bytes(); }
  const Rails& rails() const { return rails_; }

  const platform::RailWeights& weights() const { return weights_; }
  void update_rail_weights(Time now);
  bool has_completed(const Tickets& tickets) const;

  // Polls every rail. True if there was any completion.
  bool poll() noexcept;

  // Running totals, from the peer's immediate data.
  uint64_t arrivals(size_t rail) const { return arrivals_[rail]; }
  uint64_t released_by_peer() const { return released_by_peer_; }
  uint64_t acked_by_peer() const { return acked_by_peer_; }

  // The result carries all credits that are due, so it must be sent at once, on the first rail.
  ImmData make_imm_data(bool ends_message) noexcept;
  void release(size_t footprint) noexcept;
  void ack_zero_copy() noexcept;
  // Whether a zero-copy acknowledgement is in flight, which the peer would miss if this process ended now.
  bool has_pending_ack() const;

  // Records that a call is blocked on this connection. find_link_error() checks only such connections.
  void mark_awaited() noexcept { is_awaited_ = true; }
  void stop_awaiting() noexcept { is_awaited_ = false; }
  std::optional<std::string> find_link_error(Time now, Duration timeout);
  // For a peer that has left: whether requests to it may still complete.
  bool may_still_acknowledge(Time now) noexcept;
  void close(const char* reason) noexcept;

 private:
  Rail::Ticket send_credits() noexcept;

  Ring ring_;
  Mapping memory_;
  Rails rails_;
  platform::RailWeights weights_;

  std::array<uint64_t, kMaxRails> arrivals_{};
  uint64_t released_by_peer_ = 0;
  uint64_t acked_by_peer_ = 0;

  uint8_t released_ = 0;
  uint8_t acked_ = 0;
  int uncredited_messages_ = 0;
  size_t uncredited_bytes_ = 0;
  Rail::Ticket last_ack_ = 0;

  bool is_awaited_ = false;
  std::optional<Time> left_at_;
};

}  // namespace hccl::verbs
