#pragma once

#include <cstdint>

#include "base/types.h"

namespace hccl::cuda {

// The one parameter of every reduction kernel: a Reduction, whole and by value.
struct Fold {
  static constexpr uint32_t kMostOperands = 16;
  // A thread takes this many elements at a time.
  static constexpr uint32_t kLanes = 4;

  const std::byte* operands[kMostOperands];
  std::byte* target;
  uint64_t count;
  const std::byte* scalar_location;  // null if the scalar is in `scalar_bits`
  uint64_t scalar_bits;
  double weights[2];  // of a Blend's operands
  uint32_t operand_count;
  uint32_t partial_operands;  // a bit for each
  uint32_t scaled_operands;
  int32_t ranks;
  ReduceOp op;
  bool finishes;
  bool is_weighted;
};

// A type's kernel is named with this prefix and its name in kTypes.
constexpr const char* kReduceKernelPrefix = "hccl_reduce_";
// Takes no parameter, and makes its context fail.
constexpr const char* kTrapKernel = "hccl_trap";

}  // namespace hccl::cuda
