#pragma once

#include <string_view>

#include "base/error.h"
#include "platform/cuda/driver_api.h"
#include "platform/device/device.h"

namespace hccl::cuda {

// The driver is loaded at run time. So hccl works without it, and beside any cudart, also a static one.
struct Driver {
#define HCCL_DECLARE_ENTRY(name, symbol, parameters) Result(*name) parameters;  // NOLINT(bugprone-macro-parentheses)
  HCCL_FOR_EACH_CUDA_ENTRY(HCCL_DECLARE_ENTRY)
#undef HCCL_DECLARE_ENTRY
};

// 0 without a driver. Throws if there is one that does not work.
int device_count();

// These need a device.
const Driver& driver();
int current_device();
platform::DeviceInfo device_info(int ordinal);
bool loads_kernels_lazily();

Error driver_error(std::string_view action, Result result);
inline void check(Result result, std::string_view action) {
  if (result != kSuccess) throw driver_error(action, result);
}

inline Address address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline std::byte* pointer_to(Address address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A device's primary context, which is the one that cudart uses.
struct Context {
  static Context of_device(int ordinal);

  // False after cudaDeviceReset, which takes all that the context held with it.
  bool exists() const noexcept;

  int ordinal = 0;
  DeviceHandle device = 0;
  ContextHandle handle = nullptr;
  unsigned long long id = 0;
};

// A fault of any kernel sticks to its context, and so shows on any stream.
void throw_if_device_failed(const Context& context, StreamHandle stream);

// Makes a context current for its lifetime, and keeps this thread's calls from spoiling another's graph capture.
class ContextGuard {
 public:
  explicit ContextGuard(const Context& context) noexcept;
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  bool is_pushed_;
  int capture_mode_ = kCaptureRelaxed;
};

}  // namespace hccl::cuda
