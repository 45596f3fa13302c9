#include "engine/exec/online_tuner.h"

#include "engine/call/service_coll.h"
#include "engine/exec/plan_cache.h"

namespace hccl::engine {

algo::OnlineSearch& OnlineTuner::search_for(const Call& call) {
  if (const auto found = searches_.find(PlanCache::key_of(call)); found != searches_.end()) return found->second;
  const algo::Workload workload{call.collective, call.type, algo::tuned_count(call.count)};
  const algo::Choice start = tuner_.choose(workload, call.op);
  log_choice(rank_, call, fmt::format("starts with {}", algo::describe(start)));
  const int ranks = tuner_.job_info().ranks;
  return searches_
      .try_emplace(PlanCache::key_of(call), start,
                   ranks > 1 ? tuner_.search_space(workload, call.op) : std::vector<algo::Choice>(),
                   workload.count * algo::bytes_per_count(call.collective, call.type, ranks))
      .first->second;
}

bool OnlineTuner::end_trial(algo::OnlineSearch& search, uint64_t seq) {
  if (!search.observe(measure(search.choice_for(seq), Clock::now() - started_))) return false;
  agreement_ = service_coll::all_reduce_max(DataType::kFloat64, std::as_writable_bytes(std::span(search.times())));
  return true;
}

const algo::Choice& OnlineTuner::agreement_choice() {
  if (!agreement_choice_) {
    agreement_choice_ = tuner_.choose(workload_of(agreement_, tuner_.job_info().ranks), agreement_.op);
  }
  return *agreement_choice_;
}

void OnlineTuner::end_agreement(const Call& call, algo::OnlineSearch& search, uint64_t seq) const {
  const algo::Choice before = search.best();
  search.resume(seq);
  if (search.best() == before) return;
  log_choice(
      rank_, call,
      fmt::format("switches after call {} from {} to {}", seq, algo::describe(before), algo::describe(search.best())));
}

}  // namespace hccl::engine
