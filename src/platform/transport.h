#pragma once

#include <span>

#include "platform/link.h"

namespace hccl {

// Owns one rank's links to the peers that it reaches. They live as long as it does.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual Inlet& inlet(int peer, Lane lane) = 0;
  virtual Outlet& outlet(std::span<const int> peers, Lane lane) = 0;

  // Takes back every loan, for good. Call it before a failed call returns its buffers to the caller.
  virtual void withdraw_loans() noexcept = 0;
};

// Connects on first use.
class Connector {
 public:
  virtual ~Connector() = default;

  // Null until the connection stands; the doorbell rings then.
  virtual Transport* reach(int peer) = 0;
};

}  // namespace hccl
