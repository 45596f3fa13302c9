#include "engine/device/device_stats.h"

namespace hccl::engine {

uint64_t DeviceStats::widened(uint32_t device_seq) const {
  const uint64_t earlier = device_collectives_;
  return earlier + (device_seq - static_cast<uint32_t>(earlier));
}

Signature DeviceStats::renumbered(Signature signature) const {
  if (is_point_to_point(signature.collective())) return signature;
  return signature.with_seq(static_cast<uint32_t>(signature.seq() + host_collectives_));
}

void DeviceStats::log_collectives(const Launch& launch, uint32_t earlier_collectives, uint32_t count) {
  CallLog& log = comm_state_.health_monitor().call_log();
  for (uint32_t index = 0; index < count; ++index) {
    const Signature call = renumbered(launch.calls[index].signature.with_seq(earlier_collectives + index + 1));
    if (static_cast<int32_t>(call.seq() - static_cast<uint32_t>(log.count())) > 0) log.record(call);
  }
}

void DeviceStats::add_wait(int peer, Duration time) {
  comm_state_.stats().planless().waiting_ns.add(time);
  comm_state_.stats().peer_stats_of(peer).waiting_ns.add(time);
  waited_ += time;
  awaited_ = peer;
}

// An end is seen after it has happened, so the least difference so far is the best, if the clocks have not drifted.
void DeviceStats::align_clocks(uint64_t device_ns) {
  constexpr int kDriftDivisor = 10000;
  const Timestamp now = SteadyClock::now();
  const Duration seen = now - Timestamp(std::chrono::nanoseconds(device_ns));
  const Duration drift = (now - aligned_at_) / kDriftDivisor;
  aligned_at_ = now;
  clock_offset_ = std::min(seen - drift, clock_offset_) + drift;
}

// The calls of a launch are not timed apart, so each gets an equal share.
void DeviceStats::add_run(const Launch& launch, const Run& run) {
  const uint32_t earlier_collectives = run.collectives - launch.collective_count;
  const Duration waited = std::exchange(waited_, {});
  if (run.is_abandoned) {
    const int blamed = waited > Duration::zero() ? awaited_ : comm_state_.rank();
    return comm_state_.stats().peer_stats_of(blamed).errors.add(launch.calls.size());
  }
  log_collectives(launch, earlier_collectives, launch.collective_count);
  const uint64_t first_seq = widened(earlier_collectives) + host_collectives_ + 1;
  device_collectives_ = widened(run.collectives);
  if (launch.calls.empty()) return;

  align_clocks(run.end_ns);
  for (const auto& [counter, amount] : launch.increments) counter->add(amount);
  const Duration share = (to_host_time(run.end_ns) - to_host_time(run.start_ns)) / std::ssize(launch.calls);
  const Duration waiting_share = std::min(share, waited / std::ssize(launch.calls));
  Timestamp start = to_host_time(run.start_ns);
  for (size_t index = 0; index < launch.calls.size(); ++index, start += share) {
    const Launch::Entry& call = launch.calls[index];
    Stats::PlanStats& plan_stats = call.plan ? call.plan->plan_stats : comm_state_.stats().planless();
    plan_stats.add_calls(1, call.bytes);
    plan_stats.working_ns.add(share - waiting_share);
    if (!call.plan || !comm_state_.trace_ring().is_on()) continue;
    comm_state_.trace_ring().add({.start = start,
                                  .end = start + share,
                                  .plan = call.plan,
                                  .seq = index < launch.collective_count ? first_seq + index : 0,
                                  .bytes = call.bytes,
                                  .waited = waiting_share,
                                  .awaited = awaited_,
                                  .is_connected = true,
                                  .is_critical = launch.is_critical});
  }
}

}  // namespace hccl::engine
