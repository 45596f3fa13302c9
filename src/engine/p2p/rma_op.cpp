#include "engine/p2p/rma_op.h"

#include <cassert>

namespace hccl::engine {

platform::Progress RmaOp::advance(unsigned /*polls*/) {
  if (!request_) {
    assert(comm_state_.rma_backend);
    signature_ = Signature::of_rma(call_);
    awaited_peer_ = call_.root;
    request_ = comm_state_.rma_backend->start(call_);
  }
  return request_->advance();
}

bool RmaOp::needs_peer_call() const {
  return request_ && !is_put_or_signal(call_) && !comm_state_.health_monitor().has_left(call_.root);
}

}  // namespace hccl::engine
