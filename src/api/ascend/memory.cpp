#include "api/ascend/entry.h"
#include "comm/communicator_table.h"

namespace hccl::ascend {
namespace {

// Ascend's window handle also identifies the communicator.
struct SymmetricWindow {
  hcclComm_t comm = nullptr;
  hcclWindow_t window = nullptr;
};

}  // namespace
}  // namespace hccl::ascend

using namespace hccl;
using namespace hccl::ascend;

HcclResult HcclCommRegister(HcclComm comm, void* addr, uint64_t size, void** handle, uint32_t /*flag*/) {
  return entry(__func__, comm,
               [&] { return hcclCommRegister(core(comm), present(addr, "addr"), size, present(handle, "handle")); });
}

HcclResult HcclCommDeregister(HcclComm comm, void* handle) {
  return entry(__func__, comm, [&] { return hcclCommDeregister(core(comm), present(handle, "handle")); });
}

HcclResult HcclCommExchangeMem(HcclComm comm, void* handle, uint32_t* peerRanks, uint32_t peerRankNum) {
  return entry(__func__, comm, [&] {
    const comm::CommLock comm_lock(core(comm));
    comm_lock->check_registration(present(handle, "handle"));
    for (const uint32_t peer : std::span(present(peerRanks, "peerRanks"), peerRankNum)) {
      if (to_int(peer) >= comm_lock->ranks()) {
        reject("peer {} is not a rank; use 0 to {}", peer, comm_lock->ranks() - 1);
      }
    }
    return hcclSuccess;
  });
}

HcclResult HcclCommSymWinRegister(HcclComm comm, void* addr, uint64_t size, HcclCommSymWindow* window,
                                  uint32_t /*flag*/) {
  return entry(__func__, comm, [&] {
    *present(window, "window") = nullptr;
    const auto made = std::make_shared<SymmetricWindow>(SymmetricWindow{core(comm)});
    void* const handle = HandleMap<SymmetricWindow>::add(made);  // first, since a group fills it in at its end
    const hcclResult_t result = hcclCommWindowRegister(made->comm, addr, size, &made->window, HCCL_WIN_COLL_SYMMETRIC);
    if (result == hcclSuccess) {
      *window = handle;
    } else {
      HandleMap<SymmetricWindow>::remove(handle);
    }
    return result;
  });
}

HcclResult HcclCommSymWinDeregister(HcclCommSymWindow window) {
  return entry(__func__, nullptr, [&] {
    const auto found = HandleMap<SymmetricWindow>::find(present(window, "window"), "window");
    if (!found->window) reject("the window's registration has not finished");
    HandleMap<SymmetricWindow>::remove(window);
    return hcclCommWindowDeregister(found->comm, found->window);
  });
}
