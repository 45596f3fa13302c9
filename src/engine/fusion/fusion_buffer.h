#pragma once

#include "engine/exec/comm_state.h"

namespace hccl::engine {

// A fusion buffer, as in Horovod's tensor fusion. Small calls of one kind (a "pack") are copied into staging memory,
// run there as one in-place call, and are copied out again.
class FusionBuffer {
 public:
  // Whether the call is worth two more copies. Only facts that all ranks share decide.
  static bool can_fuse(const Call& call, const algo::JobInfo& job_info);
  static size_t max_call_bytes(const algo::JobInfo& job_info);
  static size_t capacity(const algo::JobInfo& job_info) { return 16 * max_call_bytes(job_info); }

  // `members` outlive it. None reads what an earlier one writes, unless they have a root.
  FusionBuffer(std::span<const Call* const> members, uint64_t digest);

  const Call& call() const { return fused_call_; }
  size_t calls() const { return members_.size(); }
  uint64_t signed_count() const { return Signature::count_of_pack(fused_call_.count, digest_); }

  // Call these in this order. Only the last two touch the members' buffers.
  void bind_staging(CommState& comm_state, const Plan& plan);
  void pack() const noexcept;
  void unpack() const noexcept;

 private:
  bool is_root() const { return rank_ == static_cast<size_t>(fused_call_.root); }
  bool keeps_own_piece() const { return info(fused_call_.collective).has_root && is_root(); }
  static void copy(std::byte* target, const std::byte* source, size_t bytes) noexcept;
  void copy_own_piece(const Call& member) const noexcept;
  void unpack_member(const Call& member, const std::byte* results) const noexcept;

  std::span<const Call* const> members_;
  uint64_t digest_;
  Call fused_call_;
  size_t rank_ = 0;
  size_t ranks_ = 0;
  size_t row_bytes_ = 0;  // of one rank's piece of all members
  const platform::HostKernels* host_kernels_ = nullptr;
};

}  // namespace hccl::engine
