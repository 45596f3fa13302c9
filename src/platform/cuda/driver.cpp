#include "platform/cuda/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

namespace hccl::cuda {
namespace {

struct DriverState {
  std::once_flag once;
  Driver entries{};
  int devices = 0;
  std::atomic<bool> is_ready{false};
  std::optional<Error> failure;
};

template <class Entry>
void find_entry(void* library, const char* symbol, Entry& entry) {
  entry = reinterpret_cast<Entry>(dlsym(library, symbol));
  if (!entry) {
    throw Error(hcclUnhandledCudaError, "libcuda.so.1 lacks {}; hccl needs a driver for CUDA 12.0 or later", symbol);
  }
}

// A forked child has not loaded the driver, and a log line must not.
int device_for_log() noexcept {
  try {
    return process_local<DriverState>().is_ready ? current_device() : 0;
  } catch (...) {
    return 0;
  }
}

void load(DriverState& state) {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return;
  Driver& entries = state.entries;
  // First, because a machine without a device need not have a recent driver.
  find_entry(library, "cuInit", entries.init);
  const Result started = entries.init(0);
  if (started == kNoDevice || started == kStubLibrary) return;
#define HCCL_FIND_ENTRY(name, symbol, parameters) find_entry(library, #symbol, entries.name);
  HCCL_FOR_EACH_CUDA_ENTRY(HCCL_FIND_ENTRY)
#undef HCCL_FIND_ENTRY
  check(started, "start the CUDA driver");
  check(entries.device_count(&state.devices), "count the CUDA devices");
  state.is_ready = true;
  show_device_in_log(device_for_log);
}

}  // namespace

int device_count() {
  auto& state = process_local<DriverState>();
  std::call_once(state.once, [&]() noexcept {
    try {
      load(state);
    } catch (...) {
      state.failure = current_error();
    }
  });
  if (state.failure) throw Error(*state.failure);
  return state.devices;
}

const Driver& driver() { return process_local<DriverState>().entries; }

// Until a thread chooses one, cudart takes the first.
int current_device() {
  ContextHandle context = nullptr;
  check(driver().current_context(&context), "find the current CUDA context");
  if (!context) return 0;
  DeviceHandle current = 0;
  check(driver().current_device(&current), "find the current CUDA device");
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    DeviceHandle device = 0;
    if (driver().device(&device, ordinal) == kSuccess && device == current) return ordinal;
  }
  throw Error(hcclUnhandledCudaError, "the current CUDA context is on none of the visible devices");
}

platform::DeviceInfo device_info(int ordinal) {
  DeviceHandle device = 0;
  check(driver().device(&device, ordinal), "find a CUDA device");
  Uuid uuid{};
  check(driver().device_uuid(&uuid, device), "identify a CUDA device");
  int multiprocessors = 0;
  check(driver().device_attribute(&multiprocessors, kMultiprocessorCount, device), "count a device's multiprocessors");
  return {fingerprint({uuid.bytes, sizeof uuid.bytes}), process_token(), static_cast<uint32_t>(multiprocessors)};
}

bool loads_kernels_lazily() {
  int mode = kEagerLoading;
  return driver().loading_mode(&mode) == kSuccess && mode == kLazyLoading;
}

Error driver_error(std::string_view action, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  driver().error_name(result, &name);
  driver().error_text(result, &text);
  return {hcclUnhandledCudaError, "cannot {}: {} ({})", action, text ? text : "unknown CUDA error",
          name ? name : std::to_string(result)};
}

Context Context::of_device(int ordinal) {
  Context context{.ordinal = ordinal};
  check(driver().device(&context.device, ordinal), "find a CUDA device");
  // Never released: cudart's programs keep theirs to the end too.
  check(driver().retain_primary_context(&context.handle, context.device), "open a CUDA device");
  check(driver().context_id(context.handle, &context.id), "identify a CUDA context");
  return context;
}

bool Context::exists() const noexcept {
  unsigned long long now = 0;
  return driver().context_id(handle, &now) == kSuccess && now == id;
}

void throw_if_device_failed(const Context& context, StreamHandle stream) {
  unsigned long long id = 0;
  const Result identified = driver().context_id(context.handle, &id);
  if (identified == kDeinitialized) return;  // the process is exiting
  if (identified == kSuccess && id == context.id) {
    const ContextGuard guard(context);
    const Result result = driver().query_stream(stream);
    if (result != kNotReady && result != kDeinitialized) check(result, "go on, because work on the device has failed");
    return;
  }
  if (identified != kSuccess && identified != kContextIsDestroyed) {
    throw driver_error("go on, because work on the device has failed", identified);
  }
  throw Error(hcclUnhandledCudaError, "the device was reset; destroy its communicators first");
}

// If these fail, so do the calls between them, which report it.
ContextGuard::ContextGuard(const Context& context) noexcept
    : is_pushed_(driver().push_context(context.handle) == kSuccess) {
  driver().exchange_capture_mode(&capture_mode_);
}

ContextGuard::~ContextGuard() {
  driver().exchange_capture_mode(&capture_mode_);
  ContextHandle ours = nullptr;
  if (is_pushed_) driver().pop_context(&ours);
}

}  // namespace hccl::cuda
