#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/config/settings.h"
#include "engine/device/resources.h"
#include "engine/exec/channel_budget.h"
#include "engine/exec/health_monitor.h"
#include "engine/exec/plan.h"
#include "engine/exec/plan_epoch.h"
#include "engine/fusion/fusion_vote_state.h"
#include "engine/p2p/rma_backend.h"
#include "engine/p2p/tag_matcher.h"
#include "engine/qos/qos_class.h"
#include "engine/stats/trace_ring.h"
#include "platform/wait/doorbell.h"

namespace hccl::engine {

class Channels;
class DeviceExecutor;
class OnlineTuner;
class Operation;

// The calls that keep the order in which they were issued: all collectives, or the transfers of one peer and direction.
struct OrderedQueue {
  uint64_t issued = 0;          // belongs to the calling thread
  uint64_t finished = 0;        // belongs to the driving thread
  uint64_t started = 0;         // likewise; only for puts and signals, which start in order and then overlap
  uint64_t progress_count = 0;  // likewise; changes when any of its calls makes progress
  std::atomic<uint64_t> first_failed{UINT64_MAX};
  Operation* last_in_group = nullptr;
};

// The control plane's objects and settings that the engine uses. The engine owns none of the objects.
struct CommResources {
  int rank;
  const algo::Tuner& tuner;
  const platform::HostKernels& host_kernels;
  platform::Connector& connector;
  HealthMonitor& health_monitor;
  platform::Doorbell& doorbell;
  QosClass& qos_class;
  FusionVoteState& vote_state;
  Fusion fusion;
  ChannelBudget channels;
  bool tunes_online = false;
  std::optional<DeviceResources> on_device{};
};

// One communicator's data-path state: its ordered queues, plan cache, scratch memory, tag matcher and statistics.
//
// One thread at a time advances its calls, so it needs no lock. That "driving thread" is the caller's own while
// `queued` is 0, and the progress thread otherwise.
class CommState {
 public:
  explicit CommState(const CommResources& resources);
  ~CommState();
  CommState(const CommState&) = delete;
  CommState& operator=(const CommState&) = delete;

  const CommResources& resources() const { return resources_; }
  int ranks() const { return resources_.tuner.job_info().ranks; }
  // The current tuner, only for the driving thread. Other threads use the initial one, resources().tuner.
  const algo::Tuner& tuner() const { return new_tuner_ ? *new_tuner_ : resources_.tuner; }
  bool may_spin() const { return may_spin_; }

  OrderedQueue& queue_of(const Call& call) {
    if (!is_point_to_point(call.collective)) return collective_queue_;
    std::vector<OrderedQueue>& queues = is_rma(call) ? rma_queues_ : p2p_queues_;
    return queues[static_cast<size_t>(call.root) * 2 + (call.collective == Collective::kSend ? 0 : 1)];
  }

  // Tagged receives are matched here, and wait for no turn in their OrderedQueue.
  TagMatcher& tag_matcher() { return tag_matcher_; }

  // How many transfers have ended. Only once no call runs.
  uint64_t sent_to(int peer) const { return p2p_queues_[static_cast<size_t>(peer) * 2].finished; }
  uint64_t received_from(int peer) const {
    return p2p_queues_[static_cast<size_t>(peer) * 2 + 1].finished +
           static_cast<uint64_t>(tag_matcher_.count_correction(peer));
  }

  // Whether a peer has left, and all that it sent has arrived. The news of its exit can overtake its last messages.
  bool is_gone(platform::Connector& connector, int peer, platform::Lane lane) const;
  // For a peer that has left, and whose link has broken.
  void mark_disconnected(int peer) { is_disconnected_[static_cast<size_t>(peer)] = true; }

  // Runs periodically on a caller's thread while it waits. May fail the communicator.
  void check_for_interrupt() noexcept;

  // For a call that is skipped because an earlier one has failed with `cause`. The communicator fails, so that the
  // peers neither wait for that call nor take a later one for it.
  void fail_after(const Error& cause) const noexcept;

  // These return a cached plan or compile one, for the tuner's choice or for the one given.
  Plan& plan_for(const Call& call);
  Plan& plan_for(const Call& call, const algo::Choice& choice);
  // plan_for() gives plans for the main lane, without axpby. This gives the other variants.
  Plan& variant_of(const Plan& plan, platform::Lane lane, bool applies_axpby);
  // For buffers of the library's own.
  Plan& host_plan_for(const Call& call, const algo::Choice& choice);

  // Runs all calls of this shape by `choice` from now on. All ranks must pin it between the same two calls.
  void pin(const Call& call, const algo::Choice& choice);

  PlanEpoch& plan_epoch() { return plan_epoch_; }
  // For a collective, if needs_slow_path(). Returns false while the ranks have yet to agree on its plans.
  bool may_plan(uint64_t seq);
  // Valid only once no call runs or can start.
  uint64_t completed_collectives() const;

  // Null without HCCL_TUNE=online, and once the PlanEpoch has changed tuners.
  OnlineTuner* online_tuner() { return online_tuner_.get(); }

  // Whether the communicator's buffers are in device memory.
  bool on_device() const { return device_executor_ != nullptr; }
  // Null on host memory. On a device, all of the caller's calls go through it.
  DeviceExecutor* device_executor() const { return device_executor_.get(); }

  // The fast path's lookup: the plan of a recent call of the same shape, if it has nothing left to prepare.
  Plan* ready_plan(const Call& call) const {
    const uint64_t key = key_of(call);
    const Recent& recent = recent_[recent_index(key)];
    return recent.key == key && collective_queue_.finished + 1 < recent.until ? recent.plan : nullptr;
  }
  // The plan stays ready for the collectives whose sequence numbers are below `until`.
  void mark_ready(const Call& call, Plan& plan, uint64_t until);

  // Each lane has its own, which grows to suit the plan that is about to run on it.
  std::byte* scratch_of(const Plan& plan);
  std::byte* staging_of(const Plan& plan, size_t bytes);
  // The main lane's scratch, which is large enough for every ready plan.
  std::byte* scratch() { return scratches_.front().data(); }

  size_t channels_for(const Call& call) const { return resources_.channels.channels_for(call, ranks()); }
  // For a collective that runs on several channels.
  Channels& channels_of(platform::Lane lane);

  Stats& stats() { return stats_; }
  TraceRing& trace_ring() { return *trace_ring_; }
  const std::shared_ptr<TraceRing>& shared_trace_ring() const { return trace_ring_; }
  // See Stats::next_sample_weight().
  unsigned next_sample_weight(size_t bytes) { return trace_ring_->is_on() ? 1 : stats_.next_sample_weight(bytes); }

  // All that the choice of a plan depends on, but for the balance of uneven pieces.
  static uint64_t key_of(const Call& call) {
    static_assert(Opcode::kBits + 8 <= 20, "the size class has eight bits");
    return static_cast<uint64_t>(call.root) << 20 | uint64_t{algo::size_class(call.count)} << Opcode::kBits |
           Opcode::of(call.collective, call.op, call.type).value;
  }

  algo::Workload workload_of(const Call& call) const;
  uint64_t next_stall_id() { return ++stalls_; }

  // Operations that the progress thread has yet to finish.
  std::atomic<size_t> queued{0};
  // Owns this object and its resources. Queued work shares it, and so may outlast an abort.
  std::weak_ptr<void> owner;
  // Set once the communicator has been destroyed or has a successor. Streams share it, and may outlive this object.
  const std::shared_ptr<std::atomic<bool>> is_retired = std::make_shared<std::atomic<bool>>(false);
  // The caller's own test of whether to give up a wait.
  std::function<bool()> is_interrupted;
  // The caller's own thread pool, if it has supplied one.
  std::function<void(int tasks, hcclTask_t task, void* argument)> parallel_for;
  // Null until there has been a window.
  std::unique_ptr<RmaBackend> rma_backend;
  // What a barrier reduces.
  std::byte barrier_token{};

 private:
  struct Recent {
    uint64_t key = 0;
    uint64_t until = 0;
    Plan* plan = nullptr;
  };

  static size_t recent_index(uint64_t key) { return key * 0x9e3779b97f4a7c15 >> 56; }

  static Plan::Shape shape_of(const Call& call, const algo::Choice& choice);
  Plan& compile(const Plan::Shape& shape, bool is_on_device);

  CommResources resources_;
  bool may_spin_;
  OrderedQueue collective_queue_;
  std::vector<OrderedQueue> p2p_queues_;
  std::vector<OrderedQueue> rma_queues_;  // the puts and signals to each peer, and the waits for its signals
  std::vector<bool> is_disconnected_;     // by peer
  std::array<Recent, 256> recent_{};
  std::unordered_map<uint64_t, Plan*> choices_;
  std::map<std::tuple<Plan::Shape, bool, uint64_t>, Plan> plans_;
  PlanEpoch plan_epoch_;
  std::shared_ptr<const algo::Tuner> new_tuner_;
  uint64_t epoch_ = 0;
  std::array<std::vector<std::byte>, platform::kLanes> scratches_;
  std::array<std::vector<std::byte>, platform::kLanes> stagings_;
  std::array<std::unique_ptr<Channels>, platform::kLanes> channels_;
  Stats stats_;
  std::shared_ptr<TraceRing> trace_ring_ = std::make_shared<TraceRing>();
  uint64_t stalls_ = 0;
  std::unique_ptr<OnlineTuner> online_tuner_;
  std::unique_ptr<DeviceExecutor> device_executor_;
  TagMatcher tag_matcher_{*this};
};

// All ranks have the same to say, so only rank 0 says it at INFO.
void log_choice(int rank, const Call& call, std::string_view what);

}  // namespace hccl::engine
