#include "control/fusion/call_graph.h"

namespace hccl {

CallGraph::CallGraph(CallGroup::Recording recording)
    : batch_(std::move(recording.batch)), callers_(std::move(recording.callers)) {
  const std::vector<Hold> holds = hold_callers();
  std::vector<uint8_t> fences = batch_.find_fences();
  unite_across_ranks(fences);
  batch_.arrange_as_graph(fences);
}

// Also finds out whether any has been destroyed.
std::vector<Hold> CallGraph::hold_callers() const {
  std::vector<Hold> holds;
  for (hcclComm_t handle : callers_) holds.emplace_back(handle)->context();
  return holds;
}

// There is a flag for each call, but only a communicator's collectives are the same on all its ranks.
void CallGraph::unite_across_ranks(std::span<uint8_t> flags) const {
  struct Shared {
    std::vector<size_t> calls;
    std::vector<std::byte> flags;
  };
  std::map<Context*, Shared> communicators;
  for (size_t index = 0; index < flags.size(); ++index) {
    const auto& [context, call] = batch_.entries()[index];
    if (is_point_to_point(call.collective)) continue;
    communicators[context].calls.push_back(index);
    communicators[context].flags.push_back(std::byte{flags[index]});
  }
  Batch unions;
  for (auto& [context, shared] : communicators) {
    unions.add(*context, {.collective = Collective::kAllReduce,
                          .op = ReduceOp::kOr,
                          .in_place = true,
                          .count = shared.flags.size(),
                          .input = shared.flags.data(),
                          .output = shared.flags.data()});
  }
  try {
    run_batch(unions, {}, true);
  } catch (const Error& error) {
    if (error.code() != hcclInvalidUsage) throw;
    throw Error(error.code(), "{}. Ending a graph is an AllReduce of a byte for each collective in it", error.what());
  }
  for (const auto& [context, shared] : communicators) {
    for (size_t at = 0; at < shared.calls.size(); ++at)
      flags[shared.calls[at]] = static_cast<uint8_t>(shared.flags[at]);
  }
}

void CallGraph::launch(hcclStream_t stream) const {
  CallGroup::refuse_if_open();
  std::vector<std::shared_ptr<Stream>> streams;
  if (stream) streams.push_back(HandleMap<Stream>::find(stream, "stream"));
  const std::vector<Hold> holds = hold_callers();
  Batch batch = batch_.copy();
  run_batch(batch, streams, !stream);
}

}  // namespace hccl
