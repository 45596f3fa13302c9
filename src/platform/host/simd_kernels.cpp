#include "platform/host/simd_kernels.h"

#include <algorithm>

namespace hccl::platform {
namespace {

const KernelSet& kernels_for([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  if (instructions == InstructionSet::kAvx512) return kAvx512Kernels;
  if (instructions == InstructionSet::kAvx2) return kAvx2Kernels;
#endif
  return kBaselineKernels;
}

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return InstructionSet::kAvx512;
  }
  if (__builtin_cpu_supports("avx2")) return InstructionSet::kAvx2;  // every such CPU has F16C
#endif
  return InstructionSet::kBaseline;
}

SimdKernels::SimdKernels(InstructionSet widest, size_t cache_bytes)
    : kernels_(&kernels_for(std::min(widest, best_instruction_set()))), cache_bytes_(cache_bytes) {}

}  // namespace hccl::platform
