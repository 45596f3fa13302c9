#pragma once

#include "base/mutex.h"
#include "control/watchdog/deadlock_detector.h"
#include "control/watchdog/final_check.h"
#include "control/watchdog/hang_reporter.h"
#include "control/watchdog/lineage.h"
#include "control/watchdog/link_activity.h"
#include "control/watchdog/wait_chain.h"
#include "control/watchdog/wait_report.h"
#include "control/watchdog/watchdog_messages.h"
#include "engine/exec/health_monitor.h"

namespace hccl::control {

// The watchdog of one rank: error propagation, mismatch detection and the timeout. It turns what the engine and the
// peers report into one asynchronous error that names the cause, which NCCL exposes as ncclCommGetAsyncError.
//
// It has no thread of its own. The thread that drives a call uses the HealthMonitor interface, and reports a stalled
// call every kWatchdogPeriod. The control thread uses the Observer interface.
//
//   failure    Only the first is kept. It is broadcast as Failure before any caller can see it, and each receiver
//              broadcasts it again, so it floods to all ranks. A local abort or revoke is not sent as a failure.
//   peer exit  The bus only records the reason in PeerStates. A call fails when it needs that peer.
//   stall      Probe goes to the awaited peer, whose ProbeReply has its latest collective and its own WaitChain. So
//              the chain grows, hop by hop, to the rank at fault. The stall also feeds the HangReporter, which warns,
//              and the DeadlockDetector. After the timeout (HCCL_EXEC_TIMEOUT) it becomes a failure.
//   mismatch   Each probe and reply is compared with the call log. A rank also probes its ring successor on a tick if
//              it has made new collectives, and FinalCheck covers the last calls at destroy.
//
// The lock order is LocalRanks, then mutex_, then the bus.
class Watchdog final : public engine::HealthMonitor, public ControlBus::Observer {
 public:
  Watchdog(int next_rank, const PeerRoutes& peer_routes, const Settings& settings, ControlBus& bus,
           TransportTable& transports, const platform::Doorbell& engine);
  ~Watchdog() override;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  // Zero means no timeout.
  void set_timeout(Duration timeout) { timeout_ = timeout; }
  Duration timeout() const { return timeout_; }
  Lineage& lineage() { return lineage_; }

  // Broadcasts Disconnect. An abort also ends this rank's own calls, but leaves peers to finish with what it has sent.
  void leave(PeerExit how) noexcept;
  // Ends this rank's calls as an abort does, but the rank stays connected.
  void revoke();
  // Ends the calls of all ranks, whatever has failed here before, and those on the communicator's descendants.
  void begin_recovery();
  // Call this before leave(), once this rank's last call has ended. Gives a mismatch that the program has not been told
  // of.
  std::optional<Error> check_last_calls(std::span<const FinalCheck::Transfers> by_peer);
  // Disconnect then says that this rank lives on in another communicator.
  void mark_has_successor() { has_successor_ = true; }
  bool has_aborted() const { return has_aborted_; }

  // For the DeadlockDetector, from any thread.
  RankId id() const { return {communicator_, rank_}; }
  // Sets the communicator's name. Without one, name() shows its id.
  void set_name(std::string name);
  std::string name() const;
  std::vector<int> present_peers() const;
  // Whether the program relies on the timeout to end a wait: it has set one itself, or the setting is short.
  bool has_own_timeout() const;
  bool is_leaving() const { return is_leaving_; }
  // Returns nothing unless the rank is healthy and its peers can see all that it has sent. The value changes whenever
  // bytes have moved.
  std::optional<uint64_t> idle_epoch();
  // Drops the message and returns false if the peer has left or does not answer probes, so that the socket buffer keeps
  // space for Failure.
  bool post_unless_stopped(int peer, const DeadlockDetector::Message& message);

  const Error* failure() const noexcept override { return has_failed_ ? &*failure_ : nullptr; }
  bool has_left(int peer) const noexcept override { return peer_states_.exit_of(peer) != PeerExit::kNone; }
  bool has_died(int peer) const noexcept override { return is_death(peer_states_.exit_of(peer)); }
  void fail(const Error& error) noexcept override;
  void report_peer_gone(int peer, engine::Signature call) override;
  void report_link_error(const platform::Transport::LinkError& link, engine::Signature call) override;
  void report_mismatch(int peer, engine::Signature ours, engine::Signature theirs) override;
  void report_stall(const engine::Stall& stall) override;

  void on_peer_exit(int peer, PeerExit how) override;
  void on_peer_closed(int /*peer*/) override { engine_.ring(); }
  void on_tick() override;
  void on_error(const Error& error) noexcept override { fail(error); }

 private:
  struct PeerWatch {
    std::optional<Time> unanswered_since;
    std::optional<Time> cause_deadline;  // see awaits_cause_from()
    bool is_probed = false;
    engine::Signature latest_call;
    WaitChain chain;  // from its latest ProbeReply
  };

  PeerWatch& state_of(int peer) REQUIRES(mutex_) { return peers_[static_cast<size_t>(peer)]; }

  // `cause` is the error as rank `origin` saw it, and is broadcast if there is an origin. `ours` is what this rank
  // reports.
  void record_failure(const Error& ours, std::optional<int> origin, const Error& cause,
                      bool is_outside_calls = false) noexcept;
  void propagate_recovery(int origin);
  void fail_descendants(int origin);
  std::optional<Error> unreported_mismatch() const;
  std::string describe_stall(const WaitChain& chain, const engine::Stall& stall, bool is_quiescent) const;
  bool awaits_cause_from(int peer);
  Probe probe_message(Duration waited = {}) const;
  void probe(int peer, Duration waited = {}) REQUIRES(mutex_);
  void compare(int peer, engine::Signature theirs);
  bool is_only_waiting_in_collective() const;
  bool has_lost_a_rank() const { return has_lost_a_peer_ || peer_states_.has_losses(); }
  void on_failure(int peer, const Failure& message);
  void on_revoked(int peer, const Revoked& message);
  void on_totals(int peer, FinalCheck::Totals totals);
  void on_probe(int peer, const Probe& message);
  void on_probe_reply(int peer, ProbeReply reply);

  int rank_;
  int next_rank_;  // on the ring of connections that init makes
  const PeerTable& peer_table_;
  uint64_t communicator_;
  Duration default_timeout_;
  std::atomic<Duration> timeout_;
  ControlBus& bus_;
  const PeerStates& peer_states_;
  const platform::Doorbell& engine_;

  LinkActivity link_activity_;

  mutable Mutex mutex_;
  std::string name_ GUARDED_BY(mutex_);
  std::vector<PeerWatch> peers_ GUARDED_BY(mutex_);
  WaitChain own_chain_ GUARDED_BY(mutex_);
  Time own_chain_time_ GUARDED_BY(mutex_);
  engine::Signature compared_ GUARDED_BY(mutex_);  // with the next rank, at the latest tick
  bool is_failure_propagated_ GUARDED_BY(mutex_) = false;

  // record_failure() sets these once, under mutex_, and has_failed_ last. Whoever has seen that needs no lock.
  std::optional<Error> failure_;
  bool is_outside_calls_ = false;  // the failure is a mismatch that no call has met
  std::atomic<bool> has_failed_{false};

  std::vector<std::atomic<Time>> revoked_at_;  // by peer
  std::atomic<bool> has_asked_for_cause_{false};
  std::atomic<bool> is_in_recovery_{false};
  std::atomic<bool> has_lost_a_peer_{false};  // to a revoke, or in a transfer under isolation
  std::atomic<bool> has_successor_{false};
  std::atomic<bool> has_aborted_{false};
  std::atomic<bool> is_leaving_{false};
  Lineage lineage_;
  FinalCheck final_check_;
  HangReporter hang_reporter_;  // last, because its threads read the other members
};

}  // namespace hccl::control
