#include "platform/cuda/queue.h"

#include <algorithm>
#include <atomic>

#include "base/mapping.h"
#include "platform/cuda/deferred_free.h"
#include "platform/cuda/memory.h"

namespace hccl::cuda {

std::shared_ptr<OpaqueStream> create_high_priority_stream(const Context& context) {
  const ContextGuard guard(context);
  int least = 0;
  int greatest = 0;
  check(driver().priority_range(&least, &greatest), "ask for a device's stream priorities");
  StreamHandle stream = nullptr;
  check(driver().create_stream(&stream, kStreamNonBlocking, greatest), "create a CUDA stream");
  return with_deferred_free(context, stream, driver().destroy_stream);
}

CudaQueue::CudaQueue(const Context& context, std::shared_ptr<OpaqueStream> stream)
    : context_(context),
      kernels_(Kernels::in(context)),
      stream_(std::move(stream)),
      counter_(allocate_pinned(context, sizeof(uint32_t))) {}

template <class Call>
void CudaQueue::enqueue(const char* action, Call call) noexcept {
  has_unmarked_work_ = true;
  if (failure_ != kSuccess) return;
  const ContextGuard guard(context_);
  failure_ = call();
  failed_action_ = action;
}

// A long copy across a bus is left to a copy engine, as a kernel would keep the device's cores waiting for it.
bool CudaQueue::suits_a_kernel(const Copy& copy) const noexcept {
  constexpr size_t kShortCopy = 64 << 10;
  if (copy.bytes <= kShortCopy) return true;
  if ((address_of(copy.target) | address_of(copy.source)) % Copies::kPackBytes != 0) return false;
  const ContextGuard guard(context_);
  return is_on_device(context_, copy.target) && is_on_device(context_, copy.source);
}

void CudaQueue::copy(std::byte* target, const std::byte* source, size_t bytes) noexcept {
  if (bytes == 0) return;
  const Copy copy{target, source, bytes};
  if (suits_a_kernel(copy)) {
    while (!add_copy(batch_, copy)) flush();
  } else {
    flush();
    copy_alone(copy);
  }
}

void CudaQueue::clear(std::byte* target, size_t bytes) noexcept {
  flush();
  enqueue("clear device memory", [&] { return driver().fill(address_of(target), 0, bytes, stream_.get()); });
}

void CudaQueue::copy_alone(const Copy& copy) noexcept {
  enqueue("copy a call's buffer, which must be memory of the communicator's device",
          [&] { return driver().copy(address_of(copy.target), address_of(copy.source), copy.bytes, stream_.get()); });
}

void CudaQueue::launch(Copies copies) noexcept {
  constexpr size_t kMaxTeams = 8192;
  const size_t max_bytes = std::ranges::max(std::span(copies.list, copies.count), {}, &Copy::bytes).bytes;
  const auto teams = static_cast<unsigned>(
      std::min(divide_up(max_bytes, size_t{Copies::kThreadsPerTeam} * Copies::kPackBytes), kMaxTeams));
  void* parameter = &copies;
  enqueue("launch copies", [&] {
    return driver().launch(kernels_.copy, teams * copies.count, 1, 1, Copies::kThreadsPerTeam, 1, 1, 0, stream_.get(),
                           &parameter, nullptr);
  });
}

void CudaQueue::flush() noexcept {
  if (batch_.count == 1) copy_alone(batch_.list[0]);
  if (batch_.count > 1) launch(batch_);
  batch_.count = 0;
}

platform::DeviceQueue::Ticket CudaQueue::mark() noexcept {
  flush();
  if (!has_unmarked_work_) return marked_;
  ++marked_;
  enqueue("have a stream write a value", [&] {
    return driver().write_value(stream_.get(), address_of(counter_.on_device), static_cast<uint32_t>(marked_), 0);
  });
  has_unmarked_work_ = false;
  return marked_;
}

platform::DeviceQueue::Ticket CudaQueue::reached() const noexcept {
  // Pairs with the barrier ahead of a stream's write.
  const uint32_t low =
      std::atomic_ref(*reinterpret_cast<uint32_t*>(counter_.on_host.get())).load(std::memory_order_acquire);
  return marked_ - static_cast<uint32_t>(marked_ - low);
}

void CudaQueue::throw_if_failed() {
  if (failure_ != kSuccess) throw driver_error(failed_action_, failure_);
  throw_if_device_failed(context_, stream_.get());
}

}  // namespace hccl::cuda
