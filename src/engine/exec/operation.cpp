#include "engine/exec/operation.h"

#include "engine/exec/channels.h"
#include "engine/exec/online_tuner.h"
#include "engine/fusion/fusion_vote.h"

namespace hccl::engine {
namespace {

constexpr size_t kMinBulkBytes = 1 << 20;

}  // namespace

Operation::Operation(CommState& comm_state, const Call& call, const Role& role)
    : comm_state_(&comm_state),
      call_(&call),
      queue_(&comm_state.queue_of(call)),
      tagged_recv_(is_tagged_receive(call) ? std::make_unique<TagMatcher::TaggedRecv>(call) : nullptr),
      role_(role),
      calls_(role.vote            ? role.vote->calls()
             : role.fusion_buffer ? role.fusion_buffer->calls()
                                  : 1),
      bytes_(bytes_of(call, comm_state.ranks())) {}

Operation::Operation(CommState& comm_state, const Call& call, const Executor& executor, const CallTimer& timer)
    : Operation(comm_state, call, {}) {
  stage_ = Stage::kPlanned;
  plan_ = &executor.plan();
  signature_ = executor.expected();
  executor_.emplace(executor);
  timer_ = timer;
  timer_.set_plan(*plan_);
  is_running_ = true;
}

inline Plan& Operation::choose_plan() {
  OnlineTuner* const online = comm_state_->online_tuner();
  if (!online || !algo::is_tunable(call_->collective)) return comm_state_->plan_cache().plan_for(*call_);
  if (role_.fusion_buffer) {  // an online search counts calls one by one
    plan_valid_until_ = 0;
    return comm_state_->plan_cache().plan_for(*call_);
  }
  algo::OnlineSearch& search = online->search_for(*call_);
  const algo::Choice& choice = search.choice_for(seq_);
  const bool is_trial = seq_ >= search.paused_until();
  search_ = is_trial ? &search : nullptr;
  plan_valid_until_ = is_trial ? 0 : search.paused_until();
  Plan* const ready = comm_state_->ready_plan(*call_);
  return ready ? *ready : comm_state_->plan_cache().plan_for(*call_, choice);
}

// Sets the plan if the TagMatcher has a step for this receive.
[[gnu::noinline]] platform::Progress Operation::take_recv_step() {
  const auto [recv_step, has_moved] = comm_state_->tag_matcher().next_step(*tagged_recv_);
  signature_ = recv_step ? recv_step->signature : Signature::of_tagged(tagged_recv_->call());
  if (is_parked()) timer_.before_pause(comm_state_->stats(), awaited_peer());
  if (!recv_step) return has_moved ? platform::Progress::kMoved : platform::Progress::kBlocked;
  call_ = &recv_step->call;
  plan_ = &comm_state_->plan_cache().plan_for(*call_);
  Call from_sender = *call_;
  from_sender.root = recv_step->sender;
  timer_.set_plan(comm_state_->plan_cache().plan_for(from_sender));
  return platform::Progress::kMoved;
}

[[gnu::noinline]] platform::Progress Operation::run_rma() {
  if (comm_state_->health_monitor().failure()) return platform::Progress::kBlocked;
  if (!rma_request_) {
    signature_ = Signature::of_rma(*call_);
    unconnected_peer_ = call_->root;
    rma_request_ = comm_state_->rma_backend->start(*call_);
  }
  return rma_request_->advance();
}

inline Signature Operation::make_signature() const {
  if (call_->envelope.is_tagged) return Signature::of_tagged(*call_);
  if (role_.vote) {
    return {role_.vote->first_call(), first_seq(),
            Signature::agreed_count(role_.vote->first_call(), comm_state_->ranks())};
  }
  const Signature signature(*call_, seq_,
                            role_.fusion_buffer ? role_.fusion_buffer->signed_count()
                                                : Signature::agreed_count(*call_, comm_state_->ranks()));
  return role_.lane == platform::Lane::kCollective ? signature : signature.on_lane(role_.lane);
}

// Returns false while the PlanEpoch holds the call. An empty collective needs no plan.
inline bool Operation::sign_and_plan() {
  const CommResources& resources = comm_state_->resources();
  signature_ = make_signature();
  if (!is_point_to_point(call_->collective)) {
    if (role_.vote) resources.vote_state.begin_vote(proposal());
    resources.health_monitor.call_log().record(signature_);
    // PlanEpoch::hold() allows for a few sequence numbers that it has not seen, but a pack takes many.
    if (role_.fusion_buffer) std::atomic_thread_fence(std::memory_order_seq_cst);
    is_held_ = resources.health_monitor.needs_slow_path() && !comm_state_->may_plan(first_seq());
    if (is_held_) {
      unconnected_peer_ = resources.rank == 0 ? 1 : 0;  // rank 0 coordinates
      return false;
    }
  }
  stage_ = Stage::kPlanned;
  if (call_->count == 0 && !sends_empty_messages(call_->collective)) return true;
  plan_ = &choose_plan();
  if (role_.lane != platform::Lane::kCollective || call_->axpby) {
    plan_ = &comm_state_->plan_cache().variant_of(*plan_, role_.lane, call_->axpby.has_value());
    plan_valid_until_ = 0;
  }
  timer_.set_plan(*plan_);
  return true;
}

// A failed prerequisite fails this communicator too: peers must not be sent what that call left in the buffers.
bool Operation::have_prerequisites_ended() {
  for (auto& awaited = role_.prerequisites; !awaited.empty(); awaited = awaited.subspan(1)) {
    const Operation& earlier = *awaited.front();
    if (earlier.stage_ != Stage::kEnded) return false;
    if (earlier.failure_) comm_state_->fail_after(*earlier.failure_);
  }
  return true;
}

inline bool Operation::try_begin() {
  if (is_ordered() && (queue_->finished < turn_ || (previous_ && previous_->stage_ == Stage::kIssued))) {
    return false;
  }
  if (is_put_or_signal()) {  // these have no prerequisites
    if (queue_->started < turn_) return false;
    ++queue_->started;
  }
  if (!role_.prerequisites.empty()) {
    if (stage_ == Stage::kIssued) sign_and_plan();  // so that it holds up no later call
    if (!have_prerequisites_ended()) return false;
  }
  if (role_.is_critical) comm_state_->resources().qos_class.record_critical_work();
  if (!timer_.is_running()) timer_.start(comm_state_->next_sample_weight(role_.vote ? SIZE_MAX : bytes_));
  return is_running_ = true;
}

// Returns kMoved once there is an executor.
inline platform::Progress Operation::start() {
  if (is_rma(*call_)) return run_rma();
  if (tagged_recv_) {
    const platform::Progress progress = plan_ ? platform::Progress::kMoved : take_recv_step();
    if (!plan_) return progress;
  } else if (stage_ == Stage::kIssued && !sign_and_plan()) {
    return platform::Progress::kBlocked;
  }
  if (!plan_) return platform::Progress::kDone;
  if (!plan_->connected) [[unlikely]] {
    if (const std::optional<int> missing = plan_->connect(comm_state_->resources().connector)) {
      unconnected_peer_ = *missing;
      return platform::Progress::kBlocked;
    }
  }
  std::byte* const scratch = comm_state_->scratch_of(*plan_);
  const size_t channels = role_.vote ? 1 : comm_state_->channels_for(*call_);
  if (!plan_->capabilities.registers_buffers && plan_valid_until_ > 0 && channels == 1) {
    comm_state_->plan_cache().mark_ready(*call_, *plan_, plan_valid_until_);
  }
  if (search_) comm_state_->online_tuner()->start_clock();
  if (role_.fusion_buffer) role_.fusion_buffer->bind_staging(*comm_state_, *plan_);
  executor_.emplace(*plan_, *call_, role_.vote ? Signature(*call_, first_seq(), role_.vote->digest()) : signature_,
                    scratch);
  if (channels > 1) {
    channels_ = &comm_state_->channels_of(plan_->shape.lane);
    channels_->start(*plan_, *call_, signature_, channels);
  }
  if (QosThrottle::is_needed(*comm_state_, *plan_, bytes_)) {
    throttle_.start(*comm_state_, *call_, role_.is_critical, *executor_);
  }
  // A bulk call can sleep: the network's buffers cover the wake-up, and the application or urgent calls need the CPU.
  prefers_sleep_ = bytes_ >= kMinBulkBytes && plan_->capabilities.queues_messages &&
                   (comm_state_->queued > 0 || comm_state_->resources().qos_class.should_yield());
  if (plan_->capabilities.registers_buffers) {
    for (platform::Transport* transport : plan_->transports) transport->register_buffers(executor_->buffers());
  }
  return platform::Progress::kMoved;
}

[[gnu::noinline]] platform::Progress Operation::run_channels(unsigned polls) {
  const platform::Progress progress = channels_->advance(throttle_.slices_per_quantum(), polls);
  executor_.emplace(channels_->lead_executor());
  return progress;
}

platform::Progress Operation::run_executor(unsigned polls) {
  if (!throttle_.may_advance(*executor_))
    return executor_->progress_outlets() ? platform::Progress::kMoved : platform::Progress::kBlocked;
  const platform::Progress progress = channels_ ? run_channels(polls) : executor_->advance(polls);
  if (progress != platform::Progress::kDone || !role_.fusion_buffer) return progress;
  role_.fusion_buffer->unpack();
  role_.fusion_buffer = nullptr;
  return platform::Progress::kDone;
}

platform::Progress Operation::advance(unsigned polls) noexcept {
  HealthMonitor& health_monitor = comm_state_->health_monitor();
  try {
    if (!is_running_ && !try_begin()) return platform::Progress::kBlocked;
    timer_.before_poll(comm_state_->stats());
    platform::Progress progress = platform::Progress::kMoved;
    if (!executor_) {
      progress = start();
      if (health_monitor.needs_slow_path() && !may_start()) return finish();
      if (executor_ && role_.fusion_buffer) role_.fusion_buffer->pack();
    }
    if (is_vote_cancelled()) return end_vote(false);
    if (executor_) progress = has_fault() ? platform::Progress::kBlocked : run_executor(polls);
    if (progress == platform::Progress::kDone) return complete();
    if (health_monitor.needs_slow_path() || has_fault()) progress = handle_errors(progress);
    if (progress == platform::Progress::kBlocked && !throttle_.is_throttled()) {
      timer_.after_idle_poll(awaited_peer());
    } else {
      timer_.after_progress();
      stall_id_ = 0;
      ++queue_->progress_count;
    }
    return progress;
  } catch (const PeerLoss& loss) {
    return handle_peer_loss(loss);
  } catch (...) {
    health_monitor.fail(current_error());
    failure_ = health_monitor.failure();
    return finish();
  }
}

// After a round of online tuning the operation goes on, to agree on the round's times. That AllReduce keeps the user's
// signature, so it takes no sequence number, and ranks whose calls differ see the same mismatch as without tuning.
platform::Progress Operation::complete() {
  if (role_.vote) return end_vote(true);
  if (tagged_recv_) {
    end_executor();
    plan_ = nullptr;
    stall_id_ = 0;
    return comm_state_->tag_matcher().end_step(*tagged_recv_) ? finish() : platform::Progress::kMoved;
  }
  if (!search_) return finish();
  const Call* const agreement = comm_state_->online_tuner()->continue_after(*call_, *search_, seq_);
  if (!agreement) return finish();
  end_executor();
  call_ = agreement;
  plan_ = &comm_state_->plan_cache().host_plan_for(*call_, comm_state_->online_tuner()->agreement_choice());
  stall_id_ = 0;
  return platform::Progress::kMoved;
}

FusionVoteState::Proposal Operation::proposal() const { return {first_seq(), role_.vote->digest()}; }

platform::Progress Operation::end_vote(bool has_passed) {
  if (has_passed) comm_state_->resources().vote_state.end_vote();
  if (!has_passed && executor_) abandon_links();
  end_executor();
  continuation_ = role_.vote->continuation(has_passed);
  timer_.after_progress();
  continuation_.front().timer_ = timer_;  // a late rank shows in the vote
  stage_ = Stage::kEnded;
  return platform::Progress::kDone;
}

void Operation::abandon_links() noexcept {
  for (const PlanStep& step : plan_->steps) {
    for (const PlanStep::Input& input : step.inputs) input.inlet->abandon();
  }
  for (platform::Outlet* outlet : plan_->outlets) outlet->abandon();
}

void Operation::end_executor() noexcept {
  if (executor_ && plan_->capabilities.registers_buffers) {
    for (platform::Transport* transport : plan_->transports) transport->deregister_buffers(executor_->buffers());
  }
  executor_.reset();
  channels_ = nullptr;
  throttle_.end();
}

platform::Progress Operation::finish() noexcept {
  if (rma_request_ && !rma_request_->cancel()) return platform::Progress::kBlocked;  // the next advance() retries
  if (failure_ && plan_ && !own_failure_) plan_->cancel_zero_copy();
  // The calls of an OpGroup may end out of order, so they all count as failed.
  if (failure_ && turn_ < queue_->first_failed) queue_->first_failed = turn_ + 1;
  timer_.stop(*comm_state_, {.seq = seq_,
                             .bytes = bytes_,
                             .awaited = failure_ && executor_ ? executor_->peer() : unconnected_peer_,
                             .calls = static_cast<uint32_t>(calls_),
                             .is_queued = comm_state_->queued > 0 && !comm_state_->on_device(),
                             .is_critical = role_.is_critical,
                             .has_failed = failure_ != nullptr});
  end_executor();
  rma_request_.reset();
  if (tagged_recv_) comm_state_->tag_matcher().cancel(*tagged_recv_);
  stage_ = Stage::kEnded;
  queue_->finished += calls_;
  return platform::Progress::kDone;
}

}  // namespace hccl::engine
