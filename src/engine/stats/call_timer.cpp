#include "engine/stats/call_timer.h"

namespace hccl::engine {

void CallTimer::record_waiting(Stats& stats) noexcept {
  const Timestamp now = SteadyClock::now();
  if (idle_polls_ == kUntimedPolls) {
    idle_since_ = now;
    last_poll_ = now;
  }
  const Duration time = now - last_poll_;
  last_poll_ = now;
  waited_ += time;
  plan_stats_in(stats).waiting_ns.add(time);
  stats.peer_stats_of(peer_).waiting_ns.add(time);
  if (now - idle_since_ <= max_wait_) return;
  max_wait_ = now - idle_since_;
  max_wait_peer_ = peer_;
}

void CallTimer::stop(CommState& comm_state, TraceRing::Entry entry) noexcept {
  Stats::PlanStats& plan_stats = plan_stats_in(comm_state.stats());
  if (entry.has_failed) {
    comm_state.stats().peer_stats_of(entry.awaited).errors.add(entry.calls);
  } else {
    plan_stats.add_calls(entry.calls, entry.bytes);
  }
  if (weight_ == 0) return;
  entry.start = started_;
  entry.end = SteadyClock::now();
  plan_stats.working_ns.add(comm_state.stats().extrapolate(entry.end - started_ - waited_, weight_, entry.end));
  if (!comm_state.trace_ring().is_on() || !plan_) return;
  entry.plan = plan_;
  entry.is_connected = plan_->connected;
  entry.waited = waited_;
  entry.awaited = max_wait_peer_;
  comm_state.trace_ring().add(entry);
}

}  // namespace hccl::engine
