#include "platform/cuda/kernels.h"

#include <map>

#include "base/mutex.h"
#include "base/process.h"
#include "platform/cuda/copies.h"
#include "platform/device/program.h"

namespace hccl::cuda {

extern const char kKernelsPtx[];  // the build makes it from kernels.ptx

Kernels Kernels::in(const Context& context) {
  struct Loaded {
    Mutex mutex;
    std::map<unsigned long long, Kernels> by_context GUARDED_BY(mutex);
  };
  auto& loaded = process_local<Loaded>();
  const LockGuard lock(loaded.mutex);
  if (const auto found = loaded.by_context.find(context.id); found != loaded.by_context.end()) return found->second;

  const ContextGuard guard(context);
  ModuleHandle module = nullptr;
  check(driver().load_module(&module, kKernelsPtx), "load hccl's kernels, which need compute capability 6.0");
  const auto find = [&](const std::string& name) {
    KernelHandle kernel = nullptr;
    check(driver().find_kernel(&kernel, module, name.c_str()), "find the kernel " + name);
    return kernel;
  };
  return loaded.by_context[context.id] = {find(gpu::kProgramKernel), find(kCopyKernel)};
}

}  // namespace hccl::cuda
