#include "algorithms/tuner.h"

namespace hccl {

size_t tuned_count(size_t count) {
  const unsigned index = size_class(count);
  return index < 2 ? index : (size_t{2} + index % 2) << (index / 2 - 1);
}

std::vector<Schedule> Tuner::schedules(const Algorithm& algorithm, Collective collective) const {
  std::vector<Schedule> all;
  for (int rank = 0; rank < machine_.ranks; ++rank) {
    all.push_back(make_schedule(algorithm, collective, *machine_.graph, rank, 0));
  }
  return all;
}

std::vector<Candidate> Tuner::candidates(Workload workload, ReduceOp op) const {
  // The ranks of an AlltoAllV know only their own counts.
  if (workload.collective == Collective::kAllToAllV) {
    workload = {workload.collective, DataType::kUint8, machine_.max_message_bytes};
  }
  workload.count = tuned_count(workload.count);

  std::vector<const Algorithm*> allowed = selection_.allowed(workload.collective);
  const bool needs_rank_order = strict_order_ && info(workload.collective).reduces && order_matters(workload.type, op);
  if (needs_rank_order && std::ranges::none_of(allowed, &Algorithm::sums_in_rank_order)) {
    allowed = Selection().allowed(workload.collective);
  }

  std::vector<Candidate> found;
  for (const Algorithm* algorithm : Selection().allowed(workload.collective)) {
    Candidate candidate{algorithm, predict_microseconds(schedules(*algorithm, workload.collective), workload, machine_),
                        ""};
    if (std::ranges::count(allowed, algorithm) == 0) candidate.excluded_by = "HCCL_ALGO";
    if (needs_rank_order && !algorithm->sums_in_rank_order) candidate.excluded_by = "HCCL_DETERMINISTIC";
    found.push_back(candidate);
  }
  std::ranges::stable_sort(found, {},
                           [](const Candidate& c) { return std::pair(!c.excluded_by.empty(), c.microseconds); });
  return found;
}

double Tuner::estimate_microseconds(const Workload& workload, ReduceOp op) const {
  if (!is_point_to_point(workload.collective)) {
    return predict_microseconds(schedules(choose(workload, op), workload.collective), workload, machine_);
  }
  const std::array pair{make_transfer_schedule(Collective::kSend, 0, 1),
                        make_transfer_schedule(Collective::kRecv, 1, 0)};
  return predict_microseconds(pair, workload, {2, machine_.ranks_per_cpu, machine_.max_message_bytes, machine_.graph});
}

}  // namespace hccl
