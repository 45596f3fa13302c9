#pragma once

#include "control/group.h"

namespace hccl {

// Checks a call, then runs it, queues it on `stream`, or adds it to the thread's open group.
void issue(hcclComm_t handle, Call& call, hcclRedOp_t op, hcclStream_t stream);

// A send and a receive as one group.
void issue_together(hcclComm_t handle, Call& send, Call& receive, hcclStream_t stream);

}  // namespace hccl
