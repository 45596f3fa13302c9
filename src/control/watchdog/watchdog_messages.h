#pragma once

// The control messages of the Watchdog, whose header describes their use.

#include "control/bus/messages.h"
#include "control/watchdog/wait_chain.h"

namespace hccl::control {

struct Failure {
  static constexpr auto kType = MessageType::kFailure;
  int32_t origin;
  Error cause;            // as that rank saw it
  bool is_outside_calls;  // it is a mismatch that no call has met
};

struct Revoked {
  static constexpr auto kType = MessageType::kRevoked;
};

struct RecoveryBegun {
  static constexpr auto kType = MessageType::kRecoveryBegun;
  int32_t origin;
};

struct Probe {
  static constexpr auto kType = MessageType::kProbe;
  engine::Signature latest_call;
  bool has_waited_long;  // in a call, for the receiver
};

struct ProbeReply {
  static constexpr auto kType = MessageType::kProbeReply;
  engine::Signature latest_call;
  WaitChain chain;
};

}  // namespace hccl::control
