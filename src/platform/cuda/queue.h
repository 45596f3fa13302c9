#pragma once

#include <atomic>

#include "platform/accelerator.h"
#include "platform/cuda/backlog.h"
#include "platform/cuda/fold.h"
#include "platform/cuda/kernels.h"

namespace hccl::cuda {

// A stream of hccl's own. It never waits for anything, so it moves while the caller's streams stand at their gates.
class CudaQueue final : public Queue {
 public:
  // No reduction writes more than `longest_message` bytes.
  CudaQueue(const Context& context, size_t longest_message, size_t most_operands);

  void copy(std::byte* target, const std::byte* source, size_t bytes) noexcept override;
  void reduce(const Reduction& reduction, Arithmetic how, std::byte* target, size_t count) noexcept override;
  void blend(const Blend& blend, DataType type, std::byte* target, const std::byte* sum,
             size_t count) noexcept override;
  void signal(std::byte* word, uint32_t value) noexcept override;
  void flush() noexcept override;
  Ticket mark() noexcept override;
  bool has_reached(Ticket ticket) const noexcept override { return ticket <= reached(); }
  void throw_if_failed() override;
  void trap() noexcept override;
  std::optional<uint64_t> pulse() const noexcept override;

 private:
  template <class Call>
  auto in_driver(Call call) noexcept;
  template <class Call>
  void enqueue(const char* action, Call call) noexcept;
  bool suits_a_kernel(const Copy& copy) noexcept;
  void copy_alone(const Copy& copy) noexcept;
  void launch(Copies& copies) noexcept;
  void launch(DataType type, Fold fold) noexcept;
  Ticket reached() const noexcept;

  Context context_;
  Kernels kernels_;
  std::shared_ptr<OpaqueStream> stream_;
  PinnedMemory counter_;  // the low half of the latest ticket that the stream has reached
  DeviceMemory carry_;    // the sum so far, between the launches of a reduction with many operands

  Backlog backlog_;
  bool has_unmarked_work_ = false;
  std::atomic<Ticket> marked_{0};
  std::atomic<uint64_t> crossings_{0};  // into and out of the driver
  Result failure_ = kSuccess;
  const char* failed_action_ = nullptr;
};

}  // namespace hccl::cuda
