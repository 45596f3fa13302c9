#pragma once

#include <memory>

#include "engine/exec/op_body.h"
#include "engine/p2p/rma_backend.h"

namespace hccl::engine {

// A put, a signal or a wait for signals. It has no plan: the communicator's RmaBackend does the work.
class RmaOp final : public OpBody {
 public:
  RmaOp(CommState& comm_state, const Call& call, const OpRole& role) : OpBody(comm_state, call, role) {}

  platform::Progress advance(unsigned polls) override;
  bool try_cancel() noexcept override { return !request_ || request_->cancel(); }
  void release() noexcept override { request_.reset(); }
  bool needs_peer_call() const override;

 private:
  std::unique_ptr<RmaBackend::RmaRequest> request_;
};

}  // namespace hccl::engine
