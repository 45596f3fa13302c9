#include "control/issue.h"

namespace hccl {

void set_uncommon_operator(Call& call, hcclRedOp_t op, const Communicator& communicator) {
  if (op < hcclBitAnd || op > hcclBitXor) {
    call.op = ReduceOp::kPreMulSum;
    call.scalar = communicator.scalar_of(op, call.type);
    return;
  }
  call.op = op == hcclBitAnd ? ReduceOp::kAnd : op == hcclBitOr ? ReduceOp::kOr : ReduceOp::kXor;
  if (info(call.type).is_float) {
    reject("bitwise {} needs an integer type, not {}", name_of(call.op), info(call.type).name);
  }
}

void issue_together(hcclComm_t handle, Call& send, Call& receive, hcclStream_t stream) {
  CallGroup::around([&] {
    defer<Collective::kSend>(handle, send, hcclSum, stream);
    defer<Collective::kRecv>(handle, receive, hcclSum, stream);
    check_apart(send, receive);
  });
}

}  // namespace hccl
