#pragma once

#include "base/clock.h"

namespace hccl::control {

// Decides how long the control thread goes on after its communicator has ended: for its last messages, and for the
// ranks whose data it relays.
class Linger {
 public:
  Linger(int rank, Duration max_relay_time) : rank_(rank), max_relay_time_(max_relay_time) {}

  bool should_continue(bool holds_relayed_bytes, Time last_relayed, bool has_unsent_messages);

 private:
  int rank_;
  Duration max_relay_time_;
  Time start_ = Clock::now();
  bool has_warned_ = false;
};

}  // namespace hccl::control
