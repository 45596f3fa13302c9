#include "control/issue.h"

#include "control/checks.h"

namespace hccl {
namespace {

void set_operator(Call& call, hcclRedOp_t op, const Communicator& communicator) {
  if (static_cast<unsigned>(op) < hcclNumOps) [[likely]] {
    call.op = static_cast<ReduceOp>(op);
  } else if (op >= hcclBitAnd && op <= hcclBitXor) {
    call.op = op == hcclBitAnd ? ReduceOp::kAnd : op == hcclBitOr ? ReduceOp::kOr : ReduceOp::kXor;
  } else {
    call.op = ReduceOp::kPreMulSum;
    call.scalar = communicator.scalar_of(op, call.type);
  }
}

Context& prepare(Communicator& communicator, Call& call, hcclRedOp_t op) {
  Context& context = communicator.context();
  if (only_synchronises(call.collective)) {
    call.input = call.output = &context.token;
    call.count = 1;
  }
  set_operator(call, op, communicator);
  check_call(call, communicator.rank(), communicator.ranks());
  return context;
}

[[gnu::noinline]] void defer(hcclComm_t handle, Call& call, hcclRedOp_t op, hcclStream_t stream) {
  CallGroup::around([&] {
    const Hold hold(handle);
    CallGroup::add_call(handle, prepare(*hold, call, op), call, stream);
  });
}

}  // namespace

void issue(hcclComm_t handle, Call& call, hcclRedOp_t op, hcclStream_t stream) {
  if (stream || CallGroup::is_open()) return defer(handle, call, op, stream);
  const Hold hold(handle);
  run_call(prepare(*hold, call, op), call);
}

void issue_together(hcclComm_t handle, Call& send, Call& receive, hcclStream_t stream) {
  CallGroup::around([&] {
    defer(handle, send, hcclSum, stream);
    defer(handle, receive, hcclSum, stream);
    check_apart(send, receive);
  });
}

}  // namespace hccl
