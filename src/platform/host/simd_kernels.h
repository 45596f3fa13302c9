#pragma once

#include "base/config/settings.h"
#include "platform/host/host_kernels.h"

namespace hccl::platform {

// kernels.cpp, built once for each instruction set.
struct KernelSet {
  ReduceKernel (*reduce)(DataType, ReduceOp);
  AxpbyKernel (*axpby)(DataType);
  CopyKernel copy;
};
extern const KernelSet kBaselineKernels, kAvx2Kernels, kAvx512Kernels;

InstructionSet best_instruction_set();

class SimdKernels final : public HostKernels {
 public:
  // `cache_bytes` is this rank's share of the last-level cache.
  SimdKernels(InstructionSet widest, size_t cache_bytes);

  ReduceKernel reduce_kernel(DataType type, ReduceOp op) const override { return kernels_->reduce(type, op); }
  AxpbyKernel axpby_kernel(DataType type) const override { return kernels_->axpby(type); }
  CopyKernel copy_kernel() const override { return kernels_->copy; }
  size_t non_temporal_threshold() const override { return cache_bytes_; }

 private:
  const KernelSet* kernels_;
  size_t cache_bytes_;
};

}  // namespace hccl::platform
