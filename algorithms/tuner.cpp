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

bool Tuner::needs_rank_order(const Workload& workload, ReduceOp op) const {
  return strict_order_ && info(workload.collective).reduces && order_matters(workload.type, op);
}

bool Tuner::is_worth_trying(const Algorithm& algorithm, Collective collective) const {
  return !algorithm.is_worth_trying || algorithm.is_worth_trying(collective, *machine_.graph);
}

// Strict order beats HCCL_ALGO.
std::vector<const Algorithm*> Tuner::allowed(const Workload& workload, ReduceOp op) const {
  std::vector<const Algorithm*> found = selection_.allowed(workload.collective);
  if (!needs_rank_order(workload, op)) return found;
  if (std::ranges::none_of(found, &Algorithm::sums_in_rank_order)) found = Selection().allowed(workload.collective);
  std::erase_if(found, [](const Algorithm* algorithm) { return !algorithm->sums_in_rank_order; });
  return found;
}

std::vector<const Algorithm*> Tuner::contenders(const Workload& workload, ReduceOp op) const {
  std::vector<const Algorithm*> found = allowed(workload, op);
  const auto is_hopeless = [&](const Algorithm* algorithm) { return !is_worth_trying(*algorithm, workload.collective); };
  if (!std::ranges::all_of(found, is_hopeless)) std::erase_if(found, is_hopeless);
  return found;
}

double Tuner::cost_of_class(const Algorithm& algorithm, Workload workload) const {
  // The ranks of an AlltoAllV know only their own counts.
  if (workload.collective == Collective::kAllToAllV) {
    workload = {workload.collective, DataType::kUint8, machine_.max_message_bytes};
  }
  workload.count = tuned_count(workload.count);
  return predict_microseconds(schedules(algorithm, workload.collective), workload, machine_);
}

std::vector<Candidate> Tuner::candidates(Workload workload, ReduceOp op) const {
  const std::vector<const Algorithm*> permitted = allowed(workload, op);
  const std::vector<const Algorithm*> contending = contenders(workload, op);
  std::vector<Candidate> found;
  for (const Algorithm* algorithm : Selection().allowed(workload.collective)) {
    const bool contends = std::ranges::count(contending, algorithm) > 0;
    const bool is_costed = contends || is_worth_trying(*algorithm, workload.collective);
    Candidate candidate{algorithm, is_costed ? cost_of_class(*algorithm, workload) : NAN, ""};
    if (!contends) candidate.excluded_by = "the topology";
    if (std::ranges::count(permitted, algorithm) == 0) candidate.excluded_by = "HCCL_ALGO";
    if (needs_rank_order(workload, op) && !algorithm->sums_in_rank_order) candidate.excluded_by = "HCCL_DETERMINISTIC";
    found.push_back(candidate);
  }
  std::ranges::stable_sort(found, {}, [](const Candidate& c) {
    return std::pair(!c.excluded_by.empty(), std::isnan(c.microseconds) ? HUGE_VAL : c.microseconds);
  });
  return found;
}

// Every rank runs this at the first call of each size class, so it builds no schedule that it can do without.
const Algorithm& Tuner::choose(const Workload& workload, ReduceOp op) const {
  const std::vector<const Algorithm*> contending = contenders(workload, op);
  if (contending.size() == 1) return *contending.front();
  std::vector<double> costs;
  for (const Algorithm* algorithm : contending) costs.push_back(cost_of_class(*algorithm, workload));
  return *contending[static_cast<size_t>(std::ranges::min_element(costs) - costs.begin())];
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
