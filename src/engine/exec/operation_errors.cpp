// What an operation does about peers that are gone, mismatches and stalls.
#include "engine/exec/channels.h"
#include "engine/exec/operation.h"
#include "engine/fusion/fusion_vote.h"

namespace hccl::engine {
namespace {

PendingCall::Kind pending_kind_of(const Call& call) {
  using enum PendingCall::Kind;
  if (!is_point_to_point(call.collective)) return kCollective;
  if (call.collective == Collective::kSend) return is_rma(call) ? kPut : kSend;
  return is_rma(call) ? kSignalWait : call.envelope.is_tagged ? kTaggedReceive : kReceive;
}

}  // namespace

// What a peer sent before it left can still be received, but what is sent to it now would be lost in silence.
bool Operation::may_start() {
  HealthMonitor& health_monitor = comm_state_->health_monitor();
  for (size_t index = 0; executor_ && index < plan_->steps.size(); ++index) {
    const PlanStep& step = plan_->steps[index];
    for (const int peer : step.to) {
      if (!health_monitor.has_left(peer) || !executor_->has_work(step)) continue;
      try {
        report_missing_peer(peer);
      } catch (const PeerLoss&) {
        end_executor();  // it has started no zero-copy send, so the link can go on delivering
        throw;
      }
    }
  }
  failure_ = health_monitor.failure();
  return !failure_;
}

bool Operation::is_gone(int peer) const {
  return comm_state_->is_gone(comm_state_->resources().connector, peer, plan_->shape.lane);
}

// A rank that has left in good order without voting may have made its calls unfused, so that only cancels the vote.
void Operation::report_missing_peer(int peer) {
  const CommResources& resources = comm_state_->resources();
  if (role_.vote && !resources.health_monitor.has_died(peer)) {
    return resources.vote_state.disable_from(first_seq(), peer);
  }
  resources.health_monitor.report_peer_gone(peer, signature_);
}

// A peer that has left is reported only once its last message has been consumed.
platform::Progress Operation::check_for_gone_peers() {
  const int peer = awaited_peer();
  if (is_gone(peer)) {
    // Poll once more: the peer's last message or connection may have come after our poll, and before the news of its
    // exit.
    if (!executor_ && comm_state_->resources().connector.reach(peer, plan_->shape.lane))
      return platform::Progress::kMoved;
    const platform::Progress progress = executor_ ? run_executor(1) : platform::Progress::kBlocked;
    if (progress == platform::Progress::kBlocked && awaited_peer() == peer && !has_fault()) report_missing_peer(peer);
    return progress;
  }
  // A late peer must not hide a dead one.
  for (size_t index = 0; executor_ && index < plan_->steps.size(); ++index) {
    const std::vector<PlanStep::Input>& inputs = plan_->steps[index].inputs;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!is_gone(inputs[input].peer)) continue;
      const bool is_starved =
          channels_ ? channels_->is_starved(index, input) : executor_->is_starved(index, inputs[input]);
      if (is_starved) report_missing_peer(inputs[input].peer);
    }
  }
  return platform::Progress::kBlocked;
}

platform::Progress Operation::handle_errors(platform::Progress progress) {
  HealthMonitor& health_monitor = comm_state_->health_monitor();
  const bool awaits_peer = progress == platform::Progress::kBlocked && plan_ && !throttle_.is_throttled();
  if (awaits_peer && !health_monitor.failure() && !has_fault()) progress = check_for_gone_peers();
  if (progress == platform::Progress::kDone) return complete();
  if (has_fault() && role_.vote) {
    comm_state_->resources().vote_state.disable_from(first_seq(), executor_->peer());
  } else if (has_fault() && executor_->fault() == Executor::Fault::kMismatch) {
    health_monitor.report_mismatch(executor_->peer(), executor_->expected(), executor_->received());
  } else if (has_fault()) {
    health_monitor.report_peer_gone(executor_->peer(), signature_);
  }
  failure_ = health_monitor.failure();
  return failure_ ? finish() : is_vote_cancelled() ? end_vote(false) : progress;
}

// Cancels zero-copy sends only on the link to the lost peer, so the other transfers go on.
platform::Progress Operation::handle_peer_loss(const PeerLoss& loss) noexcept {
  if (executor_) {
    abandon_links();
    for (platform::Transport* transport : plan_->transports)
      transport->cancel_zero_copy_to(loss.peer, plan_->shape.lane);
  }
  comm_state_->tag_matcher().mark_loss_reported(loss.peer);
  if (tagged_recv_ && comm_state_->tag_matcher().abandon_step(*tagged_recv_)) {
    end_executor();
    plan_ = nullptr;
    return platform::Progress::kMoved;
  }
  own_failure_.emplace(loss);
  failure_ = &*own_failure_;
  return finish();
}

void Operation::check_stall(Time now) noexcept {
  if (!is_running_) return;  // an earlier operation holds it up, and reports the stall
  if (has_fault()) return;   // it is about to fail, with a better reason than a stall
  // Its peer may be waiting for a call that is still moving on another lane.
  const bool has_moved =
      std::exchange(last_progress_count_, queue_->progress_count) != queue_->progress_count && is_ordered();
  if (has_moved) stall_id_ = 0;
  try {
    if (role_.vote) comm_state_->resources().vote_state.query_peer(awaited_peer(), proposal());
    if (stall_id_ != 0) return report_stall(now - stalled_since_);
    stall_id_ = comm_state_->next_stall_id();
    stalled_since_ = now;
  } catch (...) {
    comm_state_->health_monitor().fail(current_error());
  }
}

void Operation::report_stall(Duration waited) {
  HealthMonitor& health_monitor = comm_state_->health_monitor();
  std::vector<platform::Transport*> transports;
  if (plan_) transports = plan_->transports;
  if (!plan_ && tagged_recv_) {
    transports = {comm_state_->resources().connector.reach(awaited_peer(), platform::Lane::kPointToPoint)};
  }
  for (platform::Transport* transport : transports) {
    if (!transport) continue;
    try {
      if (const auto broken = transport->find_link_error()) health_monitor.report_link_error(*broken, signature_);
    } catch (const PeerLoss& loss) {
      comm_state_->mark_disconnected(loss.peer);  // the transfers that need it fail at their next poll
    }
  }
  health_monitor.report_stall({signature_, awaited_peer(), stall_id_, waited});
}

// Whether only a call by the peer can unblock it. A connect, a put, a change of plans, a device and a peer's exit all
// proceed without any call.
bool Operation::is_stalled_on_peer() const {
  const CommResources& resources = comm_state_->resources();
  const HealthMonitor& health_monitor = resources.health_monitor;
  if (stall_id_ == 0 || has_fault() || health_monitor.failure() || comm_state_->on_device()) return false;
  if (executor_ || rma_request_) return !is_put_or_signal() && !health_monitor.has_left(awaited_peer());
  if (!tagged_recv_ || plan_) return false;
  const Call& receive = tagged_recv_->call();
  bool has_sender = false;
  for (int peer = 0; peer < comm_state_->ranks(); ++peer) {
    if (peer == resources.rank || (peer != receive.root && !receive.envelope.is_from_any_peer)) continue;
    if (!health_monitor.has_left(peer)) {
      if (!resources.connector.reach(peer, platform::Lane::kPointToPoint)) return false;
      has_sender = true;
    } else if (health_monitor.has_died(peer) ||
               !comm_state_->is_gone(resources.connector, peer, platform::Lane::kPointToPoint)) {
      return false;
    }
  }
  return has_sender;
}

PendingCall Operation::as_pending() const {
  const Call& call = tagged_recv_ ? tagged_recv_->call() : *call_;
  const bool has_peer = is_point_to_point(call.collective) && !call.envelope.is_from_any_peer;
  PendingCall pending{&comm_state_->health_monitor(), pending_kind_of(call),
                      has_peer ? call.root : PendingCall::kAnyPeer, turn_};
  if (!is_running_) return pending;
  if (is_parked() || !is_stalled_on_peer()) {
    pending.state = is_parked() ? PendingCall::State::kParked : PendingCall::State::kActive;
    return pending;
  }
  pending.state = PendingCall::State::kStalled;
  pending.awaited_peer = executor_ ? executor_->peer() : pending.peer;
  pending.stall_id = stall_id_;
  pending.signature = signature_;
  if (role_.vote) pending.vote = proposal();
  return pending;
}

}  // namespace hccl::engine
