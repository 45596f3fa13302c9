#pragma once

#include <cstddef>

#include "base/types.h"

namespace hccl::platform {

struct Operand {
  const std::byte* data = nullptr;
  bool is_partial = false;  // holds accumulators, which are wider than narrow floats
  bool is_scaled = false;   // PreMulSum: this rank's own input
};

// Folds the operands from first to last. The target may be one of them.
struct Reduction {
  const Operand* operands = nullptr;
  size_t operand_count = 0;
  bool finishes = false;  // divide an average, and round to the element type
  int ranks = 1;
  const void* scalar = nullptr;
};

// Makes `alpha * sum + beta * other` of a finished sum, in the accumulators' precision.
struct Axpby {
  const std::byte* other = nullptr;  // null leaves its term out
  double alpha = 1;
  double beta = 0;

  Axpby from(ptrdiff_t offset) const { return {other ? other + offset : nullptr, alpha, beta}; }
};

enum class StoreMode : uint8_t {
  kCached,
  kNonTemporal,  // non-temporal stores bypass the caches, for results that would not fit in them
  kShared,       // to memory that another core read last, and will read next
};

using ReduceKernel = void (*)(const Reduction&, std::byte* target, size_t count, StoreMode) noexcept;
using AxpbyKernel = void (*)(const Axpby&, std::byte* target, const std::byte* sum, size_t count, StoreMode) noexcept;
using CopyKernel = void (*)(std::byte* target, const std::byte* source, size_t bytes, StoreMode) noexcept;

// The reductions and copies on host memory, which are synchronous. See device/device.h for a GPU's.
class HostKernels {
 public:
  virtual ~HostKernels() = default;

  virtual ReduceKernel reduce_kernel(DataType type, ReduceOp op) const = 0;
  virtual AxpbyKernel axpby_kernel(DataType type) const = 0;  // for floats
  virtual CopyKernel copy_kernel() const = 0;

  // The size of a call's buffers from which its results should be written with non-temporal stores.
  virtual size_t non_temporal_threshold() const = 0;
};

}  // namespace hccl::platform
