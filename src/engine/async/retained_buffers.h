#pragma once

#include "base/process.h"
#include "base/small_vector.h"
#include "engine/exec/comm_state.h"
#include "engine/fusion/buffer_access.h"
#include "platform/host/allocations.h"

namespace hccl::engine {

// Keeps the hcclMemAlloc blocks of a blocking call, which another thread may free meanwhile. It lives on the stack,
// and allocates only for uneven pieces in many blocks.
class RetainedBuffers {
 public:
  RetainedBuffers(const CommState& comm_state, const Call& call) {
    auto& allocations = process_local<platform::Allocations>();
    for_each_access(call, comm_state.rank(), comm_state.ranks(), [&](const BufferAccess& access) {
      if (!blocks_.items.empty() && blocks_.items.back()->contains(access.begin)) return;
      platform::Allocations::Reference block = allocations.retain(access.begin);
      if (block) blocks_.items.push_back(std::move(block));
    });
  }

 private:
  SmallVector<platform::Allocations::Reference> blocks_;
};

}  // namespace hccl::engine
