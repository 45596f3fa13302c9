#pragma once

#include "platform/cuda/copies.h"
#include "platform/cuda/kernels.h"
#include "platform/device/device.h"

namespace hccl::cuda {

// The highest priority lets its work in among that of the caller's other streams.
std::shared_ptr<OpaqueStream> create_high_priority_stream(const Context& context);

class CudaQueue final : public platform::DeviceQueue {
 public:
  CudaQueue(const Context& context, std::shared_ptr<OpaqueStream> stream);

  void copy(std::byte* target, const std::byte* source, size_t bytes) noexcept override;
  void clear(std::byte* target, size_t bytes) noexcept override;
  Ticket mark() noexcept override;
  bool has_reached(Ticket ticket) const noexcept override { return ticket <= reached(); }
  void throw_if_failed() override;

 private:
  template <class Call>
  void enqueue(const char* action, Call call) noexcept;
  bool suits_a_kernel(const Copy& copy) const noexcept;
  void copy_alone(const Copy& copy) noexcept;
  void launch(Copies copies) noexcept;
  void flush() noexcept;
  Ticket reached() const noexcept;

  Context context_;
  Kernels kernels_;
  std::shared_ptr<OpaqueStream> stream_;
  platform::PinnedMemory counter_;  // the low half of the latest ticket that the stream has reached

  Copies batch_{};  // a call of the driver costs about as long as the device takes to copy 8 MiB
  bool has_unmarked_work_ = false;
  Ticket marked_ = 0;
  Result failure_ = kSuccess;
  const char* failed_action_ = nullptr;
};

}  // namespace hccl::cuda
