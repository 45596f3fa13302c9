// The library's errors as exceptions, for the C++ headers.
//
// SPDX-License-Identifier: Apache-2.0
#ifndef HCCL_ERROR_HPP_
#define HCCL_ERROR_HPP_

#include <hccl.h>

#include <stdexcept>

namespace hccl::inline cxx1 {

class Exception : public std::runtime_error {
 public:
  Exception(hcclResult_t result, const char* text) : std::runtime_error(text), result_(result) {}

  hcclResult_t result() const noexcept { return result_; }

 private:
  hcclResult_t result_;
};

// Throws the calling thread's last error unless `result` is a success.
inline void check(hcclResult_t result) {
  if (result != hcclSuccess) throw Exception(result, hcclGetLastError(nullptr));
}

}  // namespace hccl::inline cxx1

#endif
