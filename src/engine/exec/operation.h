#pragma once

#include <optional>

#include "engine/async/pending_work.h"
#include "engine/fusion/fusion_buffer.h"
#include "engine/qos/throttle.h"
#include "engine/stats/call_timer.h"

namespace hccl::algo {
class OnlineSearch;
}

namespace hccl::engine {

class FusionVote;

// The state machine of one call, from issue to end; MPI and UCX would call it a request. It waits for its turn in its
// OrderedQueue, chooses a plan, connects, runs an Executor, and reports errors to the HealthMonitor. Its OpGroup
// advances it on the communicator's driving thread (see CommState), so it has no lock.
//
//   kIssued    try_begin() waits for its turn and its prerequisites. sign_and_plan() makes the signature, records a
//      |       collective in the call log and chooses the plan. A PlanEpoch can hold it here.
//   kPlanned   start() connects the plan and makes the executor. run_executor() moves the data, as far as the
//      |       QosThrottle allows.
//   kEnded     finish() has updated the statistics and the queue. A failed operation ends here too.
//
// An operation with prerequisites is planned before it waits for them. One class serves these kinds of operation:
//
//   kind            marked by             what it runs
//   plain call      none of the others    the call's plan
//   pack            role_.fusion_buffer   pack(), one plan for all the fused calls, unpack()
//   fusion vote     role_.vote            a barrier; end_vote() then hands over to `continuation_` without finish()
//   tagged receive  tagged_recv_          one plan for each step that the TagMatcher gives it
//   RMA call        is_rma(call())        an RmaRequest, with no plan or executor
//   tuning trial    search_               the call's plan, and at the end of a round an AllReduce of the times
//
// A tagged receive and a tuning trial point `call_` at other calls while they run. Error handling is in
// operation_errors.cpp.
class Operation {
 public:
  // Its part in a batch.
  struct Role {
    FusionBuffer* fusion_buffer = nullptr;  // set if it runs this buffer's fused call
    platform::Lane lane = platform::Lane::kCollective;
    std::span<const Operation* const> prerequisites{};
    bool is_critical = false;
    FusionVote* vote = nullptr;  // set if it runs this vote's barrier
  };

  // `call` outlives the operation.
  Operation(CommState& comm_state, const Call& call, const Role& role);

  // Takes over a call that the fast path has started. The call is the next in its OrderedQueue.
  Operation(CommState& comm_state, const Call& call, const Executor& executor, const CallTimer& timer);

  CommState& comm_state() const { return *comm_state_; }
  const Call& call() const { return *call_; }

  // A failed operation is done too.
  platform::Progress advance(unsigned polls) noexcept;
  const Error* failure() const { return failure_; }

  // Runs on each watchdog tick. Reports a stall if there has been no progress since the last tick.
  void check_stall(Time now) noexcept;
  PendingCall as_pending() const;

 private:
  friend class OpGroup;

  // The calls of an OrderedQueue are signed and planned in order. Only then may they overtake each other.
  enum class Stage : uint8_t { kIssued, kPlanned, kEnded };

  bool is_put_or_signal() const { return is_rma(*call_) && call_->collective == Collective::kSend; }
  bool is_ordered() const { return !tagged_recv_ && !is_put_or_signal(); }
  bool is_parked() const { return tagged_recv_ && tagged_recv_->is_parked(); }
  bool try_begin();
  bool have_prerequisites_ended();
  uint64_t first_seq() const { return seq_ - calls_ + 1; }
  Signature make_signature() const;
  bool sign_and_plan();
  platform::Progress start();
  platform::Progress run_executor(unsigned polls);
  platform::Progress run_channels(unsigned polls);
  platform::Progress take_recv_step();
  platform::Progress run_rma();
  Plan& choose_plan();
  platform::Progress complete();
  bool may_start();
  void end_executor() noexcept;
  bool has_fault() const { return executor_ && executor_->fault() != Executor::Fault::kNone; }
  bool is_gone(int peer) const;
  void report_missing_peer(int peer);
  platform::Progress check_for_gone_peers();
  platform::Progress handle_errors(platform::Progress progress);
  platform::Progress handle_peer_loss(const PeerLoss& loss) noexcept;
  void abandon_links() noexcept;
  platform::Progress finish() noexcept;
  void report_stall(Duration waited);
  bool is_stalled_on_peer() const;
  FusionVoteState::Proposal proposal() const;
  bool is_vote_cancelled() const {
    return role_.vote && comm_state_->resources().vote_state.is_disabled_at(first_seq());
  }
  platform::Progress end_vote(bool has_passed);
  int awaited_peer() const {
    return executor_      ? executor_->peer()
           : tagged_recv_ ? comm_state_->tag_matcher().awaited_peer(*tagged_recv_)
                          : unconnected_peer_;
  }

  CommState* comm_state_;
  const Call* call_;
  OrderedQueue* queue_;
  std::unique_ptr<TagMatcher::TaggedRecv> tagged_recv_;  // set for a tagged receive
  Role role_;
  size_t calls_;
  size_t bytes_;

  uint64_t seq_ = 0;                   // of its last call
  uint64_t turn_ = 0;                  // how many calls of its queue came before its OpGroup
  Operation* previous_ = nullptr;      // in the same OpGroup and queue
  Operation* successor_ = nullptr;     // the OpGroup's next in the same queue and lane
  Operation* next_active_ = nullptr;   // links the OpGroup's active or resumed list
  std::span<Operation> continuation_;  // inherits its place and sequence numbers when it ends

  Stage stage_ = Stage::kIssued;
  bool is_running_ = false;     // it no longer waits for any other operation
  bool prefers_sleep_ = false;  // to busy polling
  bool is_held_ = false;        // by the PlanEpoch
  Plan* plan_ = nullptr;
  uint64_t plan_valid_until_ = UINT64_MAX;  // a sequence number; 0 keeps the plan off the fast path
  algo::OnlineSearch* search_ = nullptr;    // while this call counts towards online tuning
  Signature signature_;
  std::optional<Executor> executor_;
  Channels* channels_ = nullptr;  // if set, they do the work, and `executor_` is a copy of their lead executor
  std::unique_ptr<RmaBackend::RmaRequest> rma_request_;
  QosThrottle throttle_;
  CallTimer timer_;
  int unconnected_peer_ = comm_state_->rank();
  const Error* failure_ = nullptr;
  std::optional<Error> own_failure_;  // one that its communicator does not share

  uint64_t stall_id_ = 0;             // 0 after any progress
  uint64_t last_progress_count_ = 0;  // of its queue, at the last watchdog tick
  Time stalled_since_;
};

}  // namespace hccl::engine
