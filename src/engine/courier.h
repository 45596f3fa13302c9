#pragma once

#include <memory>

#include "engine/call.h"
#include "platform/link.h"

namespace hccl {

// Runs a communicator's puts, signals and waits, which have no plan. For the thread that drives that communicator.
class Courier {
 public:
  // Once it is destroyed, nothing touches its call's buffer. The communicator's doorbell rings when it may be done.
  class Errand {
   public:
    virtual ~Errand() = default;
    virtual Progress advance() = 0;
  };

  virtual ~Courier() = default;
  virtual std::unique_ptr<Errand> start(const Call& call) = 0;
  // From any thread. Once it has returned, no peer writes any window.
  virtual void close() noexcept = 0;
};

}  // namespace hccl
