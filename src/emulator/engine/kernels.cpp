#include "emulator/engine/kernels.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <sstream>
#include <vector>

#include "emulator/engine/memory.h"
#include "platform/cuda/elements.h"

namespace hccl::emulator {

struct Kernel {
  std::string_view type;
  size_t stored_bytes;
  size_t accumulator_bytes;
  void (*run_thread)(const cuda::Fold&, size_t thread, size_t threads);
};

namespace {

using namespace cuda::elements;

template <class Format>
constexpr Kernel reduction_of(std::string_view type) {
  return {type, sizeof(typename Format::Stored), sizeof(typename Format::Accumulator), run_thread<Format>};
}

#define HCCL_LIST_KERNEL(name, Format) reduction_of<Format>(#name),
constexpr Kernel kReductions[] = {HCCL_FOR_EACH_FORMAT(HCCL_LIST_KERNEL)};
#undef HCCL_LIST_KERNEL
constexpr Kernel kCopy{};
constexpr Kernel kTrap{};

// Stands in for the device's page tables while one kernel runs.
class Translator {
 public:
  explicit Translator(const Device& device) : device_(device) {}

  std::byte* operator()(const std::byte* pointer, size_t count, size_t width) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const auto& region = in_use_.emplace_back(region_at(address));
    const auto fault = [&](Code code, const char* problem) {
      std::ostringstream text;
      text << "a kernel on device " << device_.ordinal << " used " << count << " elements of " << width << " bytes at "
           << static_cast<const void*>(pointer) << ", " << problem;
      fail_aloud(code, text.str());
    };
    if (!region) fault(kIllegalAddress, "which is neither device memory nor pinned");
    if (!region->is_reachable_from(device_)) fault(kIllegalAddress, "on a device to which it has no peer access");
    const size_t skipped = address - region->address;
    if (count > (region->bytes - skipped) / width) fault(kIllegalAddress, "which runs past the end of the allocation");
    if (address % width != 0) fault(kMisaligned, "which is misaligned");
    return region->contents + skipped;
  }

 private:
  const Device& device_;
  std::vector<std::shared_ptr<Region>> in_use_;
};

void run_grid(const Device& device, const Kernel& kernel, cuda::Fold fold, size_t threads) {
  Translator translate(device);
  const auto width = [&](bool is_partial) { return is_partial ? kernel.accumulator_bytes : kernel.stored_bytes; };
  if (fold.count == 0) return;
  if (fold.operand_count == 0 || fold.operand_count > cuda::Fold::kMostOperands) {
    fail_aloud(kIllegalAddress, "a kernel was given too many operands, or none");
  }
  for (uint32_t at = 0; at < fold.operand_count; ++at) {
    fold.operands[at] = translate(fold.operands[at], fold.count, width((fold.partial_operands >> at & 1) != 0));
  }
  fold.target = translate(fold.target, fold.count, width(!fold.finishes));
  if (fold.scalar_location) fold.scalar_location = translate(fold.scalar_location, 1, kernel.stored_bytes);

  const Unlocked unlocked;
  const size_t busy_threads = std::min<size_t>(threads, fold.count);
  for (size_t thread = 0; thread < busy_threads; ++thread) kernel.run_thread(fold, thread, threads);
}

void run_grid(const Device& device, cuda::Copies copies, size_t threads) {
  Translator translate(device);
  if (copies.count == 0 || copies.count > cuda::Copies::kMost) {
    fail_aloud(kIllegalAddress, "a kernel was given too many copies, or none");
  }
  for (cuda::Copy& copy : std::span(copies.list, copies.count)) {
    copy = {translate(copy.target, copy.bytes, 1), translate(copy.source, copy.bytes, 1), copy.bytes};
  }

  // Last first, which exposes copies that depend on their order.
  const Unlocked unlocked;
  const auto all = static_cast<uint32_t>(threads);
  for (uint32_t left = all; left > 0; --left) run_copying_thread(copies, left - 1, all);
}

}  // namespace

const Kernel* find_kernel(std::string_view name) {
  if (name == cuda::kCopyKernel) return &kCopy;
  if (name == cuda::kTrapKernel) return &kTrap;
  if (!name.starts_with(cuda::kReduceKernelPrefix)) return nullptr;
  name.remove_prefix(std::strlen(cuda::kReduceKernelPrefix));
  for (const Kernel& kernel : kReductions) {
    if (kernel.type == name) return &kernel;
  }
  return nullptr;
}

void launch_kernel(Stream& stream, const Kernel& kernel, size_t threads, void** parameters) {
  if (&kernel == &kTrap) {
    stream.enqueue({.run = [] { throw Failure{kLaunchFailed}; }});
    return;
  }
  if (&kernel == &kCopy) {
    const auto copies = deref(static_cast<const cuda::Copies*>(deref(parameters)));
    stream.enqueue({.run = [&device = stream.device, copies, threads] { run_grid(device, copies, threads); }});
    return;
  }
  const auto fold = deref(static_cast<const cuda::Fold*>(deref(parameters)));
  stream.enqueue(
      {.run = [&device = stream.device, &kernel, fold, threads] { run_grid(device, kernel, fold, threads); }});
}

void refuse_user_kernel() { fail_aloud(kUserKernel, kUserKernelAdvice); }

}  // namespace hccl::emulator
