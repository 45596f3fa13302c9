#pragma once

#include <type_traits>

#include "base/clock.h"
#include "base/error.h"
#include "engine/call/validate.h"

namespace hccl::api {

// Makes the exception being handled the thread's last error, and gives its code. With `is_query` it is not logged, and
// does not fail an open group.
hcclResult_t report_current_error(const char* function, hcclComm_t comm, bool is_query = false) noexcept;

const char* last_error_text() noexcept;

// Turns exceptions into result codes, for every C entry. `body` may give a result of its own.
template <class Body>
hcclResult_t guarded(const char* function, hcclComm_t comm, Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return hcclSuccess;
    } else {
      return body();
    }
  } catch (...) {
    return report_current_error(function, comm);
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) reject("{} is NULL", name);
  return pointer;
}

inline Duration to_duration(double seconds) {
  if (!(seconds >= 0)) {
    reject("the time is {} s; it must be 0 or more", seconds);  // NOLINT(readability-simplify-boolean-expr): NaN
  }
  return from_seconds(seconds);
}

inline hcclResult_t success_if(bool has_ended) { return has_ended ? hcclSuccess : hcclInProgress; }

}  // namespace hccl::api
