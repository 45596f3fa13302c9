#include "engine/context.h"

#include "base/log.h"

namespace hccl {

Context::Context(const Resources& resources)
    : resources_(resources),
      may_spin_(!resources.tuner.machine().crowded()),
      transfers_(static_cast<size_t>(ranks()) * 2) {}

Workload Context::workload_of(const Call& call) const {
  Workload workload{call.collective, call.type, call.count};
  if (is_uneven(call.collective) && call.collective != Collective::kAllToAllV && call.count > 0) {
    const std::span counts(call.input_pieces.counts, static_cast<size_t>(ranks()));
    const size_t total = std::accumulate(counts.begin(), counts.end(), size_t{0});
    workload.long_pieces = static_cast<int>((total + call.count / 2) / call.count);
  }
  return workload;
}

void Context::mark_ready(const Call& call, Plan& plan) {
  const bool is_to_self = is_point_to_point(call.collective) && call.root == resources_.rank;
  if (!is_uneven(call.collective) && !is_to_self) recent_[recent_index(key_of(call))] = {key_of(call), &plan};
}

Plan& Context::plan_for(const Call& call) {
  if (Plan* plan = ready_plan(call)) return *plan;
  Plan*& choice = choices_[static_cast<uint64_t>(workload_of(call).long_pieces) << 40 | key_of(call)];
  if (choice) return *choice;

  const int rank = resources_.rank;
  const Algorithm* algorithm = nullptr;
  Schedule schedule;
  if (is_point_to_point(call.collective)) {
    schedule = make_transfer_schedule(call.collective, rank, call.root);
  } else {
    algorithm = &resources_.tuner.choose(workload_of(call), call.op);
    schedule = make_schedule(*algorithm, call.collective, *resources_.tuner.machine().graph, rank, call.root);
    log(rank == 0 ? LogLevel::kInfo : LogLevel::kTrace, "rank {}: {} of about {} {} uses {}", rank,
        info(call.collective).name, call.count, info(call.type).name, algorithm->name);
  }
  Plan& plan = plans_
                   .try_emplace({call.collective, algorithm, call.type, call.op, call.root}, schedule, call.collective,
                                call.type, call.op, rank, resources_.tuner.machine(), resources_.device)
                   .first->second;
  if (scratch_.size() < plan.scratch_bytes) scratch_.resize(plan.scratch_bytes);
  choice = &plan;
  return plan;
}

}  // namespace hccl
