#pragma once

#include <memory>

#include "engine/call/call.h"
#include "platform/link/link.h"

namespace hccl::engine {

// The engine's interface to RMA (one-sided) calls: puts, signals and waits, which have no plan. The communicator's
// Windows implement it, and its driving thread calls it.
class RmaBackend {
 public:
  // The communicator's doorbell rings when it may be done.
  class RmaRequest {
   public:
    virtual ~RmaRequest() = default;
    virtual platform::Progress advance() = 0;
    // Cancels what is left, without waiting. Returns true once nothing touches the call's buffer, so that the request
    // may be destroyed.
    virtual bool cancel() noexcept { return true; }
  };

  virtual ~RmaBackend() = default;
  virtual std::unique_ptr<RmaRequest> start(const Call& call) = 0;
  // From any thread. Once it has returned, no peer writes any window.
  virtual void close() noexcept = 0;
};

}  // namespace hccl::engine
