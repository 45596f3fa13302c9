#include "comm/windows/windows.h"
#include "api/calls.h"
#include "comm/submit/enqueue.h"

using namespace hccl;
using namespace hccl::api;

namespace {

void check_unused(int signal_index, int context, unsigned flags) {
  if (signal_index != 0 || context != 0 || flags != 0) {
    reject("sigIdx, ctx and flags are {}, {} and {}; each must be 0", signal_index, context, flags);
  }
}

// RMA calls never take the fast path of a cached plan, which would run them as a Send or a Recv.
template <Collective kCollective, class Complete>
void enqueue_rma(hcclComm_t comm, engine::Call call, hcclStream_t stream, Complete complete) {
  const comm::CommLock comm_lock = comm::CallGroup::lock_for_call(comm, stream);
  engine::CommState& context = comm::prepare<kCollective>(*comm_lock, call, hcclSum);
  call.rma = complete(comm::Windows::of(*comm_lock), call);
  comm::CallGroup::add_call(comm, context, call, stream);
}

}  // namespace

hcclResult_t hcclCommWindowRegister(hcclComm_t comm, void* buff, size_t size, hcclWindow_t* win, int winFlags) {
  return guarded(__func__, comm, [&] {
    *required(win, "win") = nullptr;
    if (size > 0) required(buff, "buff");
    if ((winFlags & ~HCCL_WIN_COLL_SYMMETRIC) != 0) {
      reject("winFlags is {}; use HCCL_WIN_DEFAULT or HCCL_WIN_COLL_SYMMETRIC", winFlags);
    }
    return comm::CallGroup::run_in_group([&] {
      comm::CallGroup::add_setup(
          comm, comm::Windows::registration(*comm::CommLock(comm), {static_cast<std::byte*>(buff), size}, *win));
    });
  });
}

hcclResult_t hcclCommWindowDeregister(hcclComm_t comm, hcclWindow_t win) {
  return guarded(__func__, comm, [&] {
    const comm::CommLock comm_lock(comm);
    if (win) comm::Windows::of(*comm_lock).deregister(win);
  });
}

hcclResult_t hcclWinGetUserPtr(hcclComm_t comm, hcclWindow_t win, void** outUserPtr) {
  return guarded(__func__, comm, [&] {
    *required(outUserPtr, "outUserPtr") = nullptr;
    *outUserPtr = comm::Windows::of(*comm::CommLock(comm)).memory_of(win);
  });
}

hcclResult_t hcclPutSignal(const void* localbuff, size_t count, hcclDataType_t datatype, int peer, hcclWindow_t peerWin,
                           size_t peerWinOffset, int sigIdx, int ctx, unsigned int flags, hcclComm_t comm,
                           hcclStream_t stream) {
  return guarded(__func__, comm, [&] {
    comm::CallGroup::run_in_group([&] {
      check_unused(sigIdx, ctx, flags);
      if (count > 0) required(localbuff, "localbuff");
      enqueue_rma<Collective::kSend>(comm, make_call(Collective::kSend, localbuff, nullptr, count, datatype, peer),
                                     stream, [&](const comm::Windows& windows, const engine::Call& call) {
                                       return windows.resolve_target(call, peerWin, peerWinOffset);
                                     });
    });
  });
}

hcclResult_t hcclSignal(int peer, int sigIdx, int ctx, unsigned int flags, hcclComm_t comm, hcclStream_t stream) {
  return guarded(__func__, comm, [&] {
    comm::CallGroup::run_in_group([&] {
      check_unused(sigIdx, ctx, flags);
      enqueue_rma<Collective::kSend>(
          comm, {.collective = Collective::kSend, .root = peer}, stream,
          [](const comm::Windows&, const engine::Call&) { return engine::RmaArgs{engine::RmaArgs::Kind::kSignal}; });
    });
  });
}

hcclResult_t hcclWaitSignal(int nDesc, hcclWaitSignalDesc_t* signalDescs, hcclComm_t comm, hcclStream_t stream) {
  return guarded(__func__, comm, [&] {
    comm::CallGroup::run_in_group([&] {
      if (nDesc < 1) reject("nDesc is {}; it must be 1 or more", nDesc);
      for (const hcclWaitSignalDesc_t& wait :
           std::span(required(signalDescs, "signalDescs"), static_cast<size_t>(nDesc))) {
        check_unused(wait.sigIdx, wait.ctx, 0);
        if (wait.opCnt < 0) reject("opCnt is {}; it must be 0 or more", wait.opCnt);
        const engine::RmaArgs rma_args{engine::RmaArgs::Kind::kWait, static_cast<uint32_t>(wait.opCnt)};
        enqueue_rma<Collective::kRecv>(comm, {.collective = Collective::kRecv, .root = wait.peer}, stream,
                                       [&](const comm::Windows&, const engine::Call&) { return rma_args; });
      }
    });
  });
}
