#pragma once

#include <memory>
#include <vector>

#include "engine/fusion/fusion_vote.h"
#include "platform/host/allocations.h"

namespace hccl::engine {

// The calls of a group, a graph or one queued call, kept to run later. It has its own copies of the caller's count
// arrays, and references to the hcclMemAlloc memory that the calls use. seal() turns them into operations.
class Batch {
 public:
  void add(CommState& comm_state, const Call& call);
  void clear();
  // Call this once its calls have ended.
  void release_memory() noexcept { memory_.clear(); }
  void set_critical() { is_critical_ = true; }
  bool is_critical() const { return is_critical_; }
  // These two are valid only before seal().
  Batch copy() const;
  Batch extract(const CommState& comm_state);

  // Each send to self since the last pairing becomes one copy with its receive. This does not dereference the
  // CommStates, which may have been destroyed since.
  void pair_transfers_to_self();
  // For a group, after pairing. The communicators of these hazards run their collectives one by one, since a pack or a
  // lane could reverse the order that another rank needs.
  void keep_order(std::span<const Hazard> hazards) { hazards_.assign(hazards.begin(), hazards.end()); }

  // These two make it a graph, whose copies need not be planned again. See FusionPlan.
  std::vector<FusionPlan::HazardSummary> summarize_hazards();
  void plan_as_graph(std::span<const FusionPlan::HazardSummary> summaries);

  // Makes the operations, as for a group unless it is a graph. Nothing may be added afterwards.
  std::span<Operation> seal();
  // Call this in place of seal(), to estimate the calls' time without running them.
  double estimate_microseconds();

  std::span<const BoundCall> entries() const { return entries_; }

 private:
  void copy_array(const size_t*& array, int ranks);
  void prepare_fused_ops();
  void add_fused_op(size_t number, std::vector<Operation>& operations);
  void add_vote(const FusionPlan::PerComm& per_comm);
  bool has_hazard(const CommState* comm_state) const;
  void add_plain_operations();

  std::vector<BoundCall> entries_;
  std::vector<size_t> unpaired_;  // the entries that are transfers to self
  std::vector<Hazard> hazards_;   // between communicators, in the order of their later calls
  platform::RetainedMemory memory_;
  bool is_critical_ = false;
  bool is_graph_ = false;

  // These keep their capacity across clear(), so a reused batch avoids allocation.
  std::vector<std::vector<size_t>> arrays_;
  size_t arrays_used_ = 0;
  std::vector<size_t> dropped_;  // by a pairing
  FusionPlan fusion_plan_;
  std::vector<size_t> fused_op_ends_;  // among the members
  std::vector<const Call*> members_;
  std::vector<FusionBuffer> fusion_buffers_;
  std::vector<const Operation*> prerequisites_;
  std::vector<const Operation*> operation_of_fused_op_;
  std::vector<const Operation*> operation_of_call_;
  std::vector<Operation> fused_;  // these wait for their votes
  std::vector<FusionVote> votes_;
  std::vector<Operation> operations_;
};

}  // namespace hccl::engine
