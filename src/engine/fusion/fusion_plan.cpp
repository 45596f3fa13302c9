#include "engine/fusion/fusion_plan.h"

#include "engine/fusion/fusion_buffer.h"

namespace hccl::engine {
namespace {

// Whether all ranks read and write the same amounts, and so see the same hazards if they run the same program.
bool is_symmetric(const Call& call) { return is_even(call.collective) && !info(call.collective).has_root; }

bool is_same_kind(const Call& one, const Call& other) {
  return one.collective == other.collective && one.type == other.type && one.op == other.op && one.root == other.root;
}

// The ranks of an AlltoAllV know only their own sizes.
size_t shared_bytes_of(const Call& call, const algo::JobInfo& job_info) {
  constexpr size_t kUnknownBytes = 1 << 20;
  return call.collective == Collective::kAllToAllV ? kUnknownBytes : bytes_of(call, job_info.ranks);
}

uint64_t digest_with(uint64_t digest, uint64_t value) { return (std::rotl(digest, 23) ^ value) * 0x9e3779b97f4a7c15; }

}  // namespace

FusionPlan::PerComm& FusionPlan::per_comm_of(CommState* comm_state) {
  const auto found = std::ranges::find(comms_, comm_state, &PerComm::comm_state);
  return found != comms_.end() ? *found : comms_.emplace_back(PerComm{comm_state});
}

std::span<const FusionPlan::Dependency> FusionPlan::dependencies_of(size_t fused_op) const {
  return {std::ranges::lower_bound(dependencies_, fused_op, {}, &Dependency::fused_op),
          std::ranges::upper_bound(dependencies_, fused_op, {}, &Dependency::fused_op)};
}

void FusionPlan::find_hazards(std::span<const BoundCall> calls, bool is_graph) {
  finder_.clear();
  for (size_t index = 0; index < calls.size() && calls.size() > 1; ++index) {
    const auto& [comm_state, call] = calls[index];
    if (!is_graph && is_point_to_point(call.collective)) continue;
    const CommState* const scope = is_graph ? nullptr : comm_state;
    for_each_access(call, comm_state->rank(), comm_state->ranks(),
                    [&](const BufferAccess& access) { finder_.add(index, scope, access); });
  }
  finder_.find(hazards_);
}

void FusionPlan::plan_group(std::span<const BoundCall> calls) {
  find_hazards(calls, false);
  lay_out(calls, {});
}

std::vector<FusionPlan::HazardSummary> FusionPlan::summarize_hazards(std::span<const BoundCall> calls) {
  struct CommScan {
    size_t fence;  // no call moves up beyond this one
    uint64_t collectives = 0;
  };
  find_hazards(calls, true);
  std::map<const CommState*, CommScan> scans;
  std::vector<uint64_t> places(calls.size());  // among their communicators' collectives
  std::vector<HazardSummary> summaries(calls.size());
  auto hazard = hazards_.begin();
  for (size_t index = 0; index < calls.size(); ++index) {
    const auto& [comm_state, call] = calls[index];
    CommScan* const scan =
        is_point_to_point(call.collective) ? nullptr : &scans.try_emplace(comm_state, CommScan{index}).first->second;
    if (scan) {
      ++scan->collectives;
      places[index] = scan->collectives;
    }
    HazardSummary& summary = summaries[index];
    for (; hazard != hazards_.end() && hazard->later == index; ++hazard) {
      const BoundCall& earlier = calls[hazard->earlier];
      const bool is_foreign = earlier.comm_state != comm_state || is_point_to_point(earlier.call.collective);
      if (scan && is_foreign && hazard->earlier >= scan->fence) {
        scan->fence = index;
        summary.follows_foreign_call = 1;
      } else if (!is_foreign && is_symmetric(call) && is_symmetric(earlier.call)) {
        // A sum, because they come in the order of their addresses.
        const uint64_t one = digest_with(0, 2 * places[hazard->earlier] + (hazard->is_read_after_write ? 1 : 0));
        summary.hazards += digest_with(one, one >> 32);
      }
    }
    summary.inverse_of_hazards = ~summary.hazards;
  }
  return summaries;
}

void FusionPlan::plan_graph(std::span<const BoundCall> calls, std::span<const HazardSummary> summaries) {
  lay_out(calls, summaries);
  finder_ = {};  // each launch copies the rest
  hazards_ = {};
}

void FusionPlan::lay_out(std::span<const BoundCall> calls, std::span<const HazardSummary> summaries) {
  fused_ops_.clear();
  fused_op_of_.clear();
  dependencies_.clear();
  comms_.clear();
  open_packs_.clear();
  auto first = hazards_.cbegin();
  for (size_t index = 0; index < calls.size(); ++index) {
    const auto last = std::find_if(first, hazards_.cend(), [&](const Hazard& next) { return next.later != index; });
    const std::span hazards(first, last);
    first = last;
    const size_t fused_op = place(calls[index], index, hazards, !summaries.empty() && summaries[index].is_fence());
    fused_op_of_.push_back(fused_op);
    for (const Hazard& hazard : hazards) {
      if (fused_op_of_[hazard.earlier] != fused_op) dependencies_.push_back({fused_op, fused_op_of_[hazard.earlier]});
    }
  }
  std::ranges::sort(dependencies_);
  dependencies_.erase(std::unique(dependencies_.begin(), dependencies_.end()), dependencies_.end());
  if (!comms_.empty()) choose_lanes(calls);
}

size_t FusionPlan::place(const BoundCall& bound, size_t index, std::span<const Hazard> hazards, bool is_fenced) {
  const Call& call = bound.call;
  if (is_point_to_point(call.collective)) {
    fused_ops_.push_back({.first_call = index, .calls = 1});
    return fused_ops_.size() - 1;
  }
  const CommResources& resources = bound.comm_state->resources();
  const bool is_packable = resources.fusion.packs && FusionBuffer::can_fuse(call, resources.tuner.job_info());
  // No call is moved past one whose hazards only some ranks can see.
  std::erase_if(open_packs_, [&](const OpenPack& candidate) {
    const bool stays =
        (is_symmetric(call) && is_symmetric(*candidate.first)) || (is_packable && is_same_kind(call, *candidate.first));
    return candidate.comm_state == bound.comm_state && (is_fenced || !stays);
  });
  const size_t number = (is_packable ? find_pack(bound, hazards) : std::nullopt).value_or(fused_ops_.size());
  if (number == fused_ops_.size()) {
    fused_ops_.push_back({.first_call = index});
    if (is_packable) open_pack(bound, number);
  }
  FusedOp& fused_op = fused_ops_[number];
  ++fused_op.calls;
  fused_op.bytes += shared_bytes_of(call, resources.tuner.job_info());
  PerComm& per_comm = per_comm_of(bound.comm_state);
  ++per_comm.calls;
  fused_op.digest = digest_with(digest_with(fused_op.digest, per_comm.calls),
                                call.collective == Collective::kAllToAllV ? 0 : call.count);
  return number;
}

// Returns the earliest open pack that the call may join and that has space for it. A pack reads all its inputs before
// it writes its outputs in order.
std::optional<size_t> FusionPlan::find_pack(const BoundCall& bound, std::span<const Hazard> hazards) {
  size_t earliest = 0;
  for (const Hazard& hazard : hazards) {
    if (is_symmetric(bound.call)) {
      earliest = std::max(earliest, fused_op_of_[hazard.earlier] + (hazard.is_read_after_write ? 1 : 0));
    }
  }
  const algo::JobInfo& job_info = bound.comm_state->resources().tuner.job_info();
  const size_t max_bytes_before = FusionBuffer::capacity(job_info) - bytes_of(bound.call, job_info.ranks);
  const auto found = std::ranges::find_if(open_packs_, [&](const OpenPack& candidate) {
    return candidate.comm_state == bound.comm_state && candidate.fused_op >= earliest &&
           is_same_kind(bound.call, *candidate.first) && fused_ops_[candidate.fused_op].bytes <= max_bytes_before;
  });
  return found == open_packs_.end() ? std::nullopt : std::optional(found->fused_op);
}

void FusionPlan::open_pack(const BoundCall& bound, size_t fused_op) {
  const ptrdiff_t max_open = is_symmetric(bound.call) ? 16 : 1;  // bounds the work for each call
  if (std::ranges::count(open_packs_, bound.comm_state, &OpenPack::comm_state) >= max_open) {
    open_packs_.erase(std::ranges::find(open_packs_, bound.comm_state, &OpenPack::comm_state));
  }
  open_packs_.push_back({bound.comm_state, &bound.call, fused_op});
}

// A long call fills its links by itself. Where the CPUs are the limit, a second of its kind beside it would only take
// its cache, so that follows it. Any other takes the lane that has had least to do, and the first takes the main lane.
size_t FusionPlan::PerComm::take_lane(const Call& call, size_t bytes) {
  constexpr size_t kLongCall = 1 << 20;
  const bool follows_same_kind = bytes > kLongCall && !comm_state->resources().qos_class.has_slow_network();
  const auto is_same_collective = [&](const Call* other) {
    return other && other->collective == call.collective && other->root == call.root;
  };
  auto lane = static_cast<size_t>(std::ranges::find_if(long_calls, is_same_collective) - long_calls.begin());
  if (!follows_same_kind || lane == long_calls.size()) {
    const auto open = std::span(loads).first(std::clamp<size_t>(large_ops, 1, loads.size()));
    lane = static_cast<size_t>(std::ranges::min_element(open) - open.begin());
  }
  if (follows_same_kind) long_calls[lane] = &call;
  loads[lane] += bytes;
  uses_side_lane |= lane > 0;
  return lane;
}

void FusionPlan::choose_lanes(std::span<const BoundCall> calls) {
  constexpr size_t kMaxSmallOpBytes = 64 << 10;
  for (const FusedOp& fused_op : fused_ops_) {
    const auto& [comm_state, call] = calls[fused_op.first_call];
    if (comm_state->resources().fusion.overlaps && fused_op.bytes > kMaxSmallOpBytes) {
      ++per_comm_of(comm_state).large_ops;
    }
  }
  for (FusedOp& fused_op : fused_ops_) {
    const auto& [comm_state, call] = calls[fused_op.first_call];
    if (is_point_to_point(call.collective)) continue;
    PerComm& per_comm = per_comm_of(comm_state);
    const size_t lane = per_comm.take_lane(call, fused_op.bytes);
    fused_op.lane = platform::kCollectiveLanes[lane];
    ++per_comm.fused_ops;
    per_comm.digest = digest_with(digest_with(per_comm.digest, fused_op.digest), lane);
  }
}

}  // namespace hccl::engine
