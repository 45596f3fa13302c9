#include "engine/exec/comm_state.h"

#include <numeric>

#include "base/log.h"
#include "base/process.h"
#include "engine/device/device_executor.h"
#include "engine/exec/channels.h"
#include "engine/exec/online_tuner.h"

namespace hccl::engine {
namespace {

std::byte* grown(std::vector<std::byte>& memory, size_t bytes) {
  if (memory.size() < bytes) memory.resize(bytes);
  return memory.data();
}

}  // namespace

CommState::CommState(const CommResources& resources)
    : resources_(resources),
      may_spin_(!resources.tuner.job_info().is_oversubscribed()),
      p2p_queues_(static_cast<size_t>(ranks()) * 2),
      rma_queues_(p2p_queues_.size()),
      is_disconnected_(static_cast<size_t>(ranks())),
      stats_(ranks()),
      online_tuner_(resources.tunes_online ? std::make_unique<OnlineTuner>(resources.tuner, resources.rank) : nullptr) {
  if (resources_.on_device) device_executor_ = std::make_unique<DeviceExecutor>(*this, *resources_.on_device);
}

CommState::~CommState() { *is_retired = true; }

bool CommState::is_gone(platform::Connector& connector, int peer, platform::Lane lane) const {
  if (!resources_.health_monitor.has_left(peer)) return false;
  if (is_disconnected_[static_cast<size_t>(peer)]) return true;
  platform::Transport* transport = connector.reach(peer, lane);
  return !transport || !transport->may_still_deliver(peer, lane);
}

Channels& CommState::channels_of(platform::Lane lane) {
  std::unique_ptr<Channels>& channels = channels_[static_cast<size_t>(lane)];
  if (!channels) channels = std::make_unique<Channels>(*this);
  return *channels;
}

uint64_t CommState::completed_collectives() const {
  if (device_executor_) return device_executor_->completed_collectives();
  return std::min(resources_.health_monitor.call_log().count(), collective_queue_.first_failed - 1);
}

void CommState::check_for_interrupt() noexcept {
  try {
    if (is_interrupted && !is_library_thread && !resources_.health_monitor.failure() && is_interrupted()) {
      throw Error(hcclSystemError, "a call was interrupted while it waited");
    }
  } catch (...) {
    resources_.health_monitor.fail(current_error());
  }
}

void CommState::fail_after(const Error& cause) const noexcept {
  if (resources_.health_monitor.failure()) return;
  try {
    resources_.health_monitor.fail(Error(
        cause.code(), "a call follows one that failed on another communicator, and was skipped: {}", cause.what()));
  } catch (...) {
    resources_.health_monitor.fail(current_error());
  }
}

algo::Workload CommState::workload_of(const Call& call) const {
  algo::Workload workload{call.collective, call.type, call.count};
  if (is_uneven(call.collective) && call.collective != Collective::kAllToAllV && call.count > 0) {
    const std::span counts(call.input_pieces.counts, static_cast<size_t>(ranks()));
    const size_t total = std::accumulate(counts.begin(), counts.end(), size_t{0});
    workload.long_pieces = static_cast<int>((total + call.count / 2) / call.count);
  }
  return workload;
}

void CommState::mark_ready(const Call& call, Plan& plan, uint64_t until) {
  const bool is_to_self = is_point_to_point(call.collective) && call.root == resources_.rank;
  if (is_uneven(call.collective) || is_to_self || on_device() || plan.epoch != epoch_) return;
  recent_[recent_index(key_of(call))] = {key_of(call), until, &plan};
}

// A change of tuner leaves the old plans in `plans_`, because running transfers still use them.
bool CommState::may_plan(uint64_t seq) {
  if (plan_epoch_.is_held(seq)) return false;
  if (std::shared_ptr<const algo::Tuner> next = plan_epoch_.take_tuner_for(seq)) {
    new_tuner_ = std::move(next);
    ++epoch_;
    online_tuner_.reset();
    choices_.clear();
    recent_ = {};
  }
  return true;
}

Plan& CommState::plan_for(const Call& call) {
  if (Plan* plan = online_tuner_ ? nullptr : ready_plan(call)) return *plan;
  Plan*& plan = choices_[static_cast<uint64_t>(workload_of(call).long_pieces) << 40 | key_of(call)];
  if (plan) return *plan;

  algo::Choice choice{.slice_bytes = tuner().job_info().max_message_bytes};
  if (!is_point_to_point(call.collective)) {
    choice = tuner().choose(workload_of(call), call.op);
    const bool is_plain = choice == algo::plain_choice(*choice.algorithm, tuner().job_info());
    log_choice(resources_.rank, call,
               fmt::format("uses {}", is_plain ? std::string(choice.algorithm->name) : algo::describe(choice)));
  }
  plan = &plan_for(call, choice);
  return *plan;
}

Plan& CommState::plan_for(const Call& call, const algo::Choice& choice) {
  if (!resources_.on_device || call.collective == Collective::kSplit) return host_plan_for(call, choice);
  return compile(shape_of(call, choice), true);
}

Plan& CommState::variant_of(const Plan& plan, platform::Lane lane, bool applies_axpby) {
  Plan::Shape shape = plan.shape;
  shape.lane = lane;
  shape.applies_axpby = applies_axpby;
  return compile(shape, plan.is_on_device);
}

Plan& CommState::host_plan_for(const Call& call, const algo::Choice& choice) {
  algo::JobInfo job_info = tuner().job_info();
  if (resources_.on_device) job_info.max_message_bytes = resources_.on_device->host_message_bytes;
  return compile(shape_of(call, resources_.on_device ? algo::fit(choice, job_info) : choice), false);
}

Plan::Shape CommState::shape_of(const Call& call, const algo::Choice& choice) {
  const platform::Lane lane =
      is_point_to_point(call.collective) ? platform::Lane::kPointToPoint : platform::Lane::kCollective;
  return {call.collective, call.type, call.op, call.root, choice, lane, false};
}

Plan& CommState::compile(const Plan::Shape& shape, bool is_on_device) {
  const std::tuple key{shape, is_on_device, epoch_};
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  const int rank = resources_.rank;
  const algo::JobInfo job_info = algo::sliced_as(shape.choice, tuner().job_info());
  const algo::Schedule schedule =
      is_point_to_point(shape.collective)
          ? algo::make_transfer_schedule(shape.collective, rank, shape.root)
          : algo::make_schedule(shape.choice, shape.collective, shape.type, job_info, rank, shape.root);
  Plan& plan = plans_.try_emplace(key, schedule, shape, rank, job_info, resources_.host_kernels).first->second;
  plan.epoch = epoch_;
  plan.is_on_device = is_on_device;
  stats_.register_plan(plan);
  return plan;
}

std::byte* CommState::scratch_of(const Plan& plan) {
  return grown(scratches_[static_cast<size_t>(plan.shape.lane)], plan.scratch_bytes);
}

std::byte* CommState::staging_of(const Plan& plan, size_t bytes) {
  return grown(stagings_[static_cast<size_t>(plan.shape.lane)], bytes);
}

void CommState::pin(const Call& call, const algo::Choice& choice) {
  choices_[key_of(call)] = &plan_for(call, choice);
  recent_[recent_index(key_of(call))] = {};
}

void log_choice(int rank, const Call& call, std::string_view what) {
  log({rank == 0 ? LogLevel::kInfo : LogLevel::kTrace, kLogTuning}, "rank {}: {} of about {} {} {}", rank,
      info(call.collective).name, call.count, info(call.type).name, what);
}

}  // namespace hccl::engine
