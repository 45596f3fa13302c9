#include "comm/submit/call_graph.h"

#include "comm/submit/dropped_calls.h"
#include "engine/call/service_coll.h"

namespace hccl::comm {

CallGraph::CallGraph(CallGroup::Recording recording)
    : batch_(std::move(recording.batch)), comm_handles_(std::move(recording.comm_handles)) {
  const std::vector<CommLock> comm_locks = lock_communicators();
  std::vector<engine::FusionPlan::HazardSummary> summaries = batch_.summarize_hazards();
  merge_across_ranks(summaries);
  batch_.plan_as_graph(summaries);
}

// Throws if any communicator has been destroyed, or cannot take a call.
std::vector<CommLock> CallGraph::lock_communicators() const {
  std::vector<CommLock> comm_locks;
  for (hcclComm_t handle : comm_handles_) comm_locks.emplace_back(handle)->comm_state();
  return comm_locks;
}

// Each call has a hazard summary. Only those of collectives are merged, since only they are the same calls on all
// ranks.
void CallGraph::merge_across_ranks(std::span<engine::FusionPlan::HazardSummary> summaries) const {
  constexpr size_t kWords = sizeof(engine::FusionPlan::HazardSummary) / sizeof(uint64_t);
  struct Shared {
    std::vector<size_t> calls;
    std::vector<engine::FusionPlan::HazardSummary> summaries;
  };
  std::map<engine::CommState*, Shared> communicators;
  for (size_t index = 0; index < summaries.size(); ++index) {
    const auto& [comm_state, call] = batch_.entries()[index];
    if (is_point_to_point(call.collective)) continue;
    communicators[comm_state].calls.push_back(index);
    communicators[comm_state].summaries.push_back(summaries[index]);
  }
  engine::Batch unions;
  for (auto& [comm_state, shared] : communicators) {
    const std::span words = std::as_writable_bytes(std::span(shared.summaries));
    unions.add(*comm_state, engine::service_coll::all_reduce_max(DataType::kUint64, words));
  }
  try {
    engine::run_batch(unions, {}, true);
  } catch (const Error& error) {
    if (error.code() != hcclInvalidUsage) throw;
    throw Error(error.code(), "{}. Ending a graph is an AllReduce of {} words for each collective in it", error.what(),
                kWords);
  }
  for (const auto& [comm_state, shared] : communicators) {
    for (size_t at = 0; at < shared.calls.size(); ++at) summaries[shared.calls[at]] = shared.summaries[at];
  }
}

void CallGraph::launch(hcclStream_t stream) const {
  CallGroup::refuse_if_open();
  std::vector<std::shared_ptr<engine::Stream>> streams;
  if (stream) streams.push_back(HandleMap<engine::Stream>::find(stream, "stream"));
  std::vector<CommLock> comm_locks;
  try {
    comm_locks = lock_communicators();
  } catch (...) {
    propagate_revocation(comm_handles_, streams);
    throw;
  }
  engine::Batch batch = batch_.copy();
  engine::run_batch(batch, streams, !stream);
}

}  // namespace hccl::comm
