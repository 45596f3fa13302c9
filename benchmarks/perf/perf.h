#pragma once

// The *_perf programs: nccl-tests' flags and output, on hccl's public API alone.

#include <hccl.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace perf {

inline void check(hcclResult_t result) {
  if (result != hcclSuccess) throw std::runtime_error(hcclGetLastError(nullptr));
}

// Runs the program for the collective called `name`, and gives its exit status.
int run(std::string_view name, int argc, char** argv);

}  // namespace perf
