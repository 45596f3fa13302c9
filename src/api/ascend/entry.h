#pragma once

#include <hccl/hccl.h>

#include "api/guard.h"

namespace hccl::ascend {

// An error for which Ascend's API has a more exact code than the core.
struct AscendError : Error {
  AscendError(HcclResult its_result, std::string_view text)
      : Error(hcclInvalidArgument, "{}", text), result(its_result) {}

  HcclResult result;
};

inline HcclResult translate(hcclResult_t result) {
  switch (result) {
    case hcclSuccess: return HCCL_SUCCESS;
    case hcclUnhandledCudaError: return HCCL_E_RUNTIME;
    case hcclSystemError: return HCCL_E_SYSCALL;
    case hcclInvalidArgument:
    case hcclInvalidUsage: return HCCL_E_PARA;
    case hcclRemoteError: return HCCL_E_REMOTE;
    case hcclInProgress: return HCCL_E_AGAIN;
    default: return HCCL_E_INTERNAL;
  }
}

template <class T>
T* present(T* pointer, const char* name) {
  if (!pointer) throw AscendError(HCCL_E_PTR, fmt::format("{} is NULL", name));
  return pointer;
}

inline hcclComm_t core(HcclComm comm) { return static_cast<hcclComm_t>(present(comm, "comm")); }

// Too large a number becomes one that the core refuses.
inline int to_int(uint32_t number) { return static_cast<int>(std::min<uint32_t>(number, INT_MAX)); }

// `body` gives the core's result.
template <class Body>
HcclResult entry(const char* function, HcclComm comm, Body body) noexcept {
  try {
    return translate(body());
  } catch (const AscendError& refusal) {
    api::report_current_error(function, static_cast<hcclComm_t>(comm));
    return refusal.result;
  } catch (...) {
    return translate(api::report_current_error(function, static_cast<hcclComm_t>(comm)));
  }
}

}  // namespace hccl::ascend
