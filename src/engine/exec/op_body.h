#pragma once

#include <span>

#include "engine/exec/comm_state.h"
#include "engine/stats/call_timer.h"

namespace hccl::engine {

// An operation's part in a batch.
struct OpRole {
  platform::Lane lane = platform::Lane::kCollective;
  std::span<const Operation* const> prerequisites{};
  bool is_critical = false;
};

// The work of one kind of Operation; operation.h lists the kinds. The Operation decides when its body runs and whether
// it has failed. A body only reports errors to the HealthMonitor, or throws them.
class OpBody {
 public:
  virtual ~OpBody() = default;

  CommState& comm_state() const { return comm_state_; }
  const Call& call() const { return call_; }
  size_t calls() const { return calls_; }
  platform::Lane lane() const { return lane_; }
  bool is_critical() const { return is_critical_; }
  uint64_t seq() const { return seq_; }
  void set_seq(uint64_t seq) { seq_ = seq; }
  Signature signature() const { return signature_; }
  CallTimer& timer() { return timer_; }

  // Its life.

  virtual void start_timer() { timer_.start(comm_state_.next_sample_weight(bytes_)); }
  // Signs the call and chooses its plan, without touching a link or a buffer. It is repeated until it returns true.
  virtual bool try_plan() { return true; }
  // Does what it can without waiting, and polls up to `polls` times for a message.
  virtual platform::Progress advance(unsigned polls) = 0;
  // Runs after advance() has thrown a PeerLoss. Returns true if the operation can go on without that peer.
  virtual bool on_peer_loss(int /*peer*/) noexcept { return false; }
  // Runs once the communicator has failed. It is repeated until it returns true: nothing uses the buffers then.
  virtual bool try_cancel() noexcept = 0;
  // These two end it, in this order.
  void record_stats(bool has_failed) noexcept;
  virtual void release() noexcept = 0;

  // Its state.

  virtual bool has_executor() const { return false; }
  // Whether its executor has stopped at a fault, so that it is about to fail.
  virtual bool has_fault() const { return false; }
  virtual bool is_throttled() const { return false; }
  virtual bool prefers_sleep() const { return false; }  // to busy polling
  virtual int awaited_peer() const { return awaited_peer_; }

  // Hang diagnosis.

  // Runs on each watchdog tick.
  virtual void on_tick() {}
  // Runs on a tick that finds it stalled, and reports any of its links that have broken.
  virtual void check_links() {}
  // Whether only a call by a peer can end its stall. A connect, a put, a change of plans and a peer's exit all proceed
  // without any call.
  virtual bool needs_peer_call() const = 0;

 protected:
  // `call` outlives it, and stands for `calls` of the user's.
  OpBody(CommState& comm_state, const Call& call, const OpRole& role, size_t calls = 1)
      : comm_state_(comm_state),
        call_(call),
        calls_(calls),
        bytes_(bytes_of(call, comm_state.ranks())),
        lane_(role.lane),
        is_critical_(role.is_critical),
        awaited_peer_(comm_state.rank()) {}

  CommState& comm_state_;
  const Call& call_;
  size_t calls_;
  size_t bytes_;
  platform::Lane lane_;
  bool is_critical_;
  int awaited_peer_;  // while it has no executor; this rank if there is none
  uint64_t seq_ = 0;  // of its last call
  Signature signature_;
  CallTimer timer_;
};

inline void OpBody::record_stats(bool has_failed) noexcept {
  timer_.stop(comm_state_, {.seq = seq_,
                            .bytes = bytes_,
                            .awaited = has_failed && has_executor() ? awaited_peer() : awaited_peer_,
                            .calls = static_cast<uint32_t>(calls_),
                            .is_queued = comm_state_.queued > 0 && !comm_state_.on_device(),
                            .is_critical = is_critical_,
                            .has_failed = has_failed});
}

}  // namespace hccl::engine
