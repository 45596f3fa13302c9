#include "api/guard.h"
#include "control/issue.h"
#include "platform/host/shared_heap.h"

using namespace hccl;
using Registration = Communicator::Registration;

hcclResult_t hcclMemAlloc(void** ptr, size_t size) {
  return guarded(__func__, nullptr, [&] {
    *required(ptr, "ptr") = nullptr;
    if (size > 0) *ptr = process_local<SharedHeap>().allocate(size);
  });
}

hcclResult_t hcclMemFree(void* ptr) {
  return guarded(__func__, nullptr, [&] {
    if (ptr) process_local<SharedHeap>().free(ptr);
  });
}

hcclResult_t hcclCommRegister(hcclComm_t comm, void* buff, size_t size, void** handle) {
  return guarded(__func__, comm, [&] {
    *required(handle, "handle") = nullptr;
    if (size > 0) required(buff, "buff");
    *handle = Hold(comm)->add_registration(Registration::kBuffer);
  });
}

hcclResult_t hcclCommDeregister(hcclComm_t comm, void* handle) {
  return guarded(__func__, comm, [&] { Hold(comm)->remove_registration(Registration::kBuffer, handle); });
}

hcclResult_t hcclCommWindowRegister(hcclComm_t comm, void* buff, size_t size, hcclWindow_t* win, int winFlags) {
  return guarded(__func__, comm, [&] {
    *required(win, "win") = nullptr;
    if (size > 0) required(buff, "buff");
    if ((winFlags & ~HCCL_WIN_COLL_SYMMETRIC) != 0) {
      reject("winFlags is {}; use HCCL_WIN_DEFAULT or HCCL_WIN_COLL_SYMMETRIC", winFlags);
    }
    Call meeting{.collective = Collective::kWindowRegister};
    issue<Collective::kWindowRegister>(comm, meeting, hcclSum, nullptr);
    *win = static_cast<hcclWindow_t>(Hold(comm)->add_registration(Registration::kWindow));
  });
}

hcclResult_t hcclCommWindowDeregister(hcclComm_t comm, hcclWindow_t win) {
  return guarded(__func__, comm, [&] { Hold(comm)->remove_registration(Registration::kWindow, win); });
}
