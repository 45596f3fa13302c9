#include "engine/stats/stats.h"

#include <set>

#include "engine/exec/plan.h"

namespace hccl::engine {
namespace {

void add_plan_stats(Counts& counts, const Stats::PlanStats& plan_stats) {
  counts.calls += plan_stats.calls.value();
  counts.packed_calls += plan_stats.packed_calls.value();
  counts.bytes += plan_stats.bytes.value();
  counts.busy_ns += plan_stats.working_ns.value() + plan_stats.waiting_ns.value();
}

void add_plan(std::map<int, Counts>& links, const Plan& plan) {
  std::set<int> peers;
  for (const PlanStep& step : plan.steps) {
    const uint64_t elements = step.elements.value();
    if (elements == 0) continue;
    for (const PlanStep::Input& input : step.inputs) {
      peers.insert(input.peer);
      links[input.peer].bytes_received += elements * input.width;
    }
    for (const int peer : step.to) {
      peers.insert(peer);
      links[peer].bytes_sent += elements * step.width;
    }
  }
  for (const int peer : peers) add_plan_stats(links[peer], plan.plan_stats);
}

}  // namespace

void Stats::register_plan(const Plan& plan) {
  const LockGuard lock(mutex_);
  plans_.push_back(&plan);
}

Stats::Snapshot Stats::read(int own_rank) const {
  Snapshot snapshot;
  Counts& total = snapshot.total;
  // The peers' waits are read first, so that the plans' times, read afterwards, include them.
  for (int peer = 0; peer < std::ssize(peer_stats_); ++peer) {
    const PeerStats peer_stats = peer_stats_[static_cast<size_t>(peer)];
    total.errors += peer_stats.errors.value();
    if (peer == own_rank || peer_stats.waiting_ns.value() + peer_stats.errors.value() == 0) continue;
    total.waiting_ns += peer_stats.waiting_ns.value();
    snapshot.links[peer].waiting_ns = peer_stats.waiting_ns.value();
    snapshot.links[peer].errors = peer_stats.errors.value();
  }

  UniqueLock lock(mutex_);
  const std::vector<const Plan*> plans = plans_;
  lock.unlock();
  add_plan_stats(total, planless_);
  for (const Plan* plan : plans) {
    add_plan_stats(total, plan->plan_stats);
    add_plan(snapshot.links, *plan);
  }
  for (auto& [peer, link] : snapshot.links) {
    total.bytes_sent += link.bytes_sent;
    total.bytes_received += link.bytes_received;
    link.busy_ns = std::max(link.busy_ns, link.waiting_ns);  // a call may wait before it has used the link
  }
  return snapshot;
}

}  // namespace hccl::engine
