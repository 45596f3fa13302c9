// Ascend's entries for devices and contexts. A context is a name for its device's one CUDA context, which lasts until
// the last such name is gone.

#include <algorithm>
#include <cstdio>
#include <map>

#include "base/mutex.h"
#include "emulator/ascend/call.h"
#include "emulator/ascend/events.h"
#include "emulator/engine/threads.h"

namespace hccl::emulator::ascend {
namespace {

// Its destructor is trivial, so that it outlasts the program's own.
thread_local aclrtContext chosen_context = nullptr;

class Contexts {
 public:
  void set_device(int device) {
    const LockGuard held(lock_);
    aclrtContext handle = default_of(device);
    if (!handle) handle = add(device);
    ++contexts_[handle].setters;
    choose(handle);
  }

  void reset_device(int device) {
    const LockGuard held(lock_);
    aclrtContext handle = default_of(device);
    if (!handle) return;
    --contexts_[handle].setters;
    if (contexts_[handle].setters == 0) remove(handle);
  }

  aclrtContext create(int device) {
    const LockGuard held(lock_);
    aclrtContext handle = add(device);
    choose(handle);
    return handle;
  }

  void destroy(aclrtContext handle) {
    const LockGuard held(lock_);
    acl_require(find(handle).setters == 0, "a default context ends with aclrtResetDevice");
    remove(handle);
  }

  void set_current(aclrtContext handle) {
    const LockGuard held(lock_);
    choose(handle);
  }

  // A CUDA call may have moved the thread to another device.
  aclrtContext current() {
    const LockGuard held(lock_);
    const int device = selected_device();
    const auto chosen = contexts_.find(chosen_context);
    if (chosen != contexts_.end() && chosen->second.device == device) return chosen_context;
    aclrtContext handle = default_of(device);
    acl_require(handle != nullptr, "the thread has no context", ACL_ERROR_RT_CONTEXT_NULL);
    return handle;
  }

 private:
  struct Context {
    int device = 0;
    ContextHandle primary = nullptr;
    size_t setters = 0;  // calls of aclrtSetDevice that are not undone; only a default context has any
  };

  const Context& find(aclrtContext handle) const REQUIRES(lock_) {
    const auto found = contexts_.find(handle);
    acl_require(found != contexts_.end(), "no such context", ACL_ERROR_RT_CONTEXT_NULL);
    return found->second;
  }

  aclrtContext default_of(int device) const REQUIRES(lock_) {
    for (const auto& [handle, context] : contexts_) {
      if (context.device == device && context.setters != 0) return handle;
    }
    return nullptr;
  }

  // Handles are never used twice, so a stale one is an error.
  aclrtContext add(int device) REQUIRES(lock_) {
    Context context{.device = device};
    check(cuDevicePrimaryCtxRetain(&context.primary, device));
    ++last_serial_;
    auto* const handle = reinterpret_cast<aclrtContext>(last_serial_);  // NOLINT(performance-no-int-to-ptr)
    contexts_[handle] = context;
    return handle;
  }

  void choose(aclrtContext handle) const REQUIRES(lock_) {
    check(cuCtxSetCurrent(find(handle).primary));
    chosen_context = handle;
  }

  void remove(aclrtContext handle) REQUIRES(lock_) {
    const int device = find(handle).device;
    contexts_.erase(handle);
    if (chosen_context == handle) check(cuCtxSetCurrent(nullptr));
    const auto shares_device = [&](const auto& other) { return other.second.device == device; };
    if (std::none_of(contexts_.begin(), contexts_.end(), shares_device)) {
      destroy_events_of(device);  // first, because the reset waits for the streams that they block
      check(cuDevicePrimaryCtxReset_v2(device));
    }
    check(cuDevicePrimaryCtxRelease_v2(device));
  }

  Mutex lock_;
  std::map<aclrtContext, Context> contexts_ GUARDED_BY(lock_);
  uintptr_t last_serial_ GUARDED_BY(lock_) = 0;
};

Contexts& contexts() { return immortal<Contexts>(); }

}  // namespace

extern "C" {

aclError aclrtSetDevice(int32_t device) {
  return guarded([&] { contexts().set_device(device); });
}

aclError aclrtResetDevice(int32_t device) {
  return guarded([&] {
    DeviceHandle known = 0;
    check(cuDeviceGet(&known, device));
    contexts().reset_device(known);
  });
}

aclError aclrtGetDevice(int32_t* device) {
  return guarded([&] { output(device) = selected_device(); });
}

aclError aclrtSynchronizeDevice() {
  return guarded([] { check(cuCtxSynchronize()); });
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  return guarded([&] {
    selected_device();
    if (mode == ACL_RT_OVERFLOW_MODE_INFNAN) return;
    acl_require(mode == ACL_RT_OVERFLOW_MODE_SATURATION, "unknown overflow mode");
    // Refusing would stop the many programs that ask for it and never overflow.
    (void)std::fputs("hccl emulator: saturation is not emulated; overflow gives infinity\n", stderr);
  });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t device) {
  return guarded([&] {
    aclrtContext& result = output(context);
    result = contexts().create(device);
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return guarded([&] { contexts().destroy(context); });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return guarded([&] { contexts().set_current(context); });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return guarded([&] { output(context) = contexts().current(); });
}

}  // extern "C"
}  // namespace hccl::emulator::ascend
