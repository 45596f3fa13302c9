#pragma once

#include "engine/plan.h"
#include "engine/signature.h"

namespace hccl {

// The executor: runs a plan on a call's buffers, slice by slice, as far as it can without waiting.
class Cursor {
 public:
  enum class Fault : uint8_t { kNone, kMismatch, kLoanWithdrawn };

  // `plan` is connected. Both it and `call` outlive the cursor.
  Cursor(Plan& plan, const Call& call, Signature signature, std::byte* scratch) noexcept;

  // Never done after a fault.
  Progress advance() noexcept;

  // Whether `step` does anything for the slice that starts at element `first`.
  bool has_work(const PlanStep& step, size_t first) const noexcept;

  // Who blocks it, or caused the fault.
  int peer() const { return peer_; }
  Fault fault() const { return fault_; }
  Signature expected() const { return Signature(expected_); }
  Signature received() const { return Signature(received_); }

 private:
  size_t slice_length(const Part& part, size_t first) const noexcept;
  size_t message_length(const PlanStep& step, size_t first) const noexcept;
  std::byte* address(Buffer buffer, int piece, size_t first) const noexcept;
  Store store_for(Buffer buffer) const noexcept { return buffer == Buffer::kOutput ? output_store_ : Store::kCached; }
  bool may_lend(const PlanStep& step) const noexcept;

  // Each gives false, and does nothing that cannot be repeated, if the step must wait.
  bool run(PlanStep& step, size_t first) noexcept;
  bool receive(PlanStep& step, size_t first, size_t length) noexcept;
  bool release(const PlanStep& step) noexcept;
  bool block_on(int peer, Fault fault = Fault::kNone) noexcept;

  void produce(PlanStep& step, size_t first, std::byte* slot) noexcept;
  void keep_what_was_sent(const PlanStep& step, size_t first, const std::byte* slot) noexcept;
  Progress settle_loans(bool is_last_wait) noexcept;

  Plan& plan_;
  const Call& call_;
  std::byte* scratch_;
  Label expected_;
  Label received_;
  size_t piece_length_;
  size_t total_length_;  // pieces are cut off here
  size_t slice_length_;
  size_t slices_;
  size_t tick_ = 0;
  size_t step_ = 0;
  int peer_ = 0;
  Store output_store_;
  bool has_lent_ = false;
  Fault fault_ = Fault::kNone;
};

}  // namespace hccl
