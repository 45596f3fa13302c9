#pragma once

#include "engine/exec/comm_state.h"
#include "engine/fusion/hazards.h"

namespace hccl::engine {

struct BoundCall {
  CommState* comm_state;
  Call call;
};

// Fusion and dependency planning for a list of calls: which travel as one pack, on which lanes, and what waits for
// what.
//
// Dependencies are local to a rank, but packs and lanes must be the same on all. So those follow from the calls' shared
// arguments, and from buffer hazards only among collectives in which all ranks read and write alike. Ranks may still
// differ: a FusionVote detects that for a group, and the merged HazardSummaries do for a graph.
class FusionPlan {
 public:
  // A pack or a single call, which becomes one Operation. Fused ops are in the order of their first calls.
  struct FusedOp {
    size_t first_call;
    size_t calls = 0;
    size_t bytes = 0;
    uint64_t digest = 0;  // of its calls' counts, and their places among their communicator's collectives
    platform::Lane lane = platform::Lane::kCollective;
  };

  struct Dependency {
    size_t fused_op;
    size_t earlier;

    auto operator<=>(const Dependency&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // One communicator's collectives.
  struct PerComm {
    // A vote costs as much as a call.
    bool is_worth_a_vote() const { return uses_side_lane || calls >= fused_ops + 2; }
    // Chooses a lane for the call, and returns its index in kCollectiveLanes.
    size_t take_lane(const Call& call, size_t bytes);

    CommState* comm_state;
    size_t calls = 0;
    size_t fused_ops = 0;
    size_t large_ops = 0;
    bool uses_side_lane = false;
    uint64_t digest = 0;  // of its fused ops
    std::array<size_t, platform::kCollectiveLanes.size()> loads{};
    std::array<const Call*, platform::kCollectiveLanes.size()> long_calls{};  // the latest on each lane
  };

  // What one rank knows of a collective in a graph. The ranks merge these by taking the maximum of each word, so
  // `hazards` and its inverse still match only if all ranks had the same.
  struct HazardSummary {
    // If so, the call may not move up into an earlier pack.
    bool is_fence() const { return follows_foreign_call != 0 || hazards != ~inverse_of_hazards; }

    uint64_t follows_foreign_call = 0;  // a transfer, or a call of another communicator
    uint64_t hazards = 0;               // a digest
    uint64_t inverse_of_hazards = UINT64_MAX;
  };

  // For a group, it orders only the collectives of one communicator among themselves.
  void plan_group(std::span<const BoundCall> calls);
  // In a graph, hazards order all calls. Call these two in order, with a summary for each call.
  std::vector<HazardSummary> summarize_hazards(std::span<const BoundCall> calls);
  void plan_graph(std::span<const BoundCall> calls, std::span<const HazardSummary> summaries);

  std::span<const PerComm> comms() const { return comms_; }
  std::span<const FusedOp> fused_ops() const { return fused_ops_; }
  size_t fused_op_of(size_t call) const { return fused_op_of_[call]; }
  size_t dependency_count() const { return dependencies_.size(); }
  std::span<const Dependency> dependencies_of(size_t fused_op) const;

 private:
  // A pack that later calls may join.
  struct OpenPack {
    const CommState* comm_state;
    const Call* first;
    size_t fused_op;
  };

  PerComm& per_comm_of(CommState* comm_state);
  void find_hazards(std::span<const BoundCall> calls, bool is_graph);
  void lay_out(std::span<const BoundCall> calls, std::span<const HazardSummary> summaries);
  size_t place(const BoundCall& bound, size_t index, std::span<const Hazard> hazards, bool is_fenced);
  std::optional<size_t> find_pack(const BoundCall& bound, std::span<const Hazard> hazards);
  void open_pack(const BoundCall& bound, size_t fused_op);
  void choose_lanes(std::span<const BoundCall> calls);

  std::vector<FusedOp> fused_ops_;
  std::vector<size_t> fused_op_of_;
  std::vector<Dependency> dependencies_;
  std::vector<PerComm> comms_;

  // These are temporaries, kept as members so that reuse avoids allocation.
  HazardFinder finder_;
  std::vector<Hazard> hazards_;
  std::vector<OpenPack> open_packs_;
};

}  // namespace hccl::engine
