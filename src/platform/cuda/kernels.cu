// The device's kernels. The library carries them as kernels.ptx, which scripts/make-ptx writes from this file.
#include "platform/cuda/elements.h"

using namespace hccl;
using namespace hccl::cuda;
using namespace hccl::cuda::elements;

#define HCCL_DEFINE_KERNEL(name, Format)                                                                     \
  extern "C" __global__ void hccl_reduce_##name(const Fold fold) {                                           \
    run_thread<Format>(fold, size_t{blockIdx.x} * blockDim.x + threadIdx.x, size_t{gridDim.x} * blockDim.x); \
  }
HCCL_FOR_EACH_FORMAT(HCCL_DEFINE_KERNEL)

extern "C" __global__ void hccl_copy(const Copies copies) {
  run_copying_thread(copies, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

extern "C" __global__ void hccl_trap() { __trap(); }
