#pragma once

#include <condition_variable>

#include "base/mutex.h"
#include "engine/async/progress_hook.h"
#include "engine/exec/comm_state.h"
#include "rma/peer_connection.h"

namespace hccl::rma {

// Makes progress on a session's RMA, with a PeerConnection to each peer, much as a worker does in UCX. fragment.h has
// the protocol. One of the "hccl-transfer" threads runs it as a ProgressHook, and alone drives that session's links.
//
// Other threads hand over requests, deregistrations and the stop under `mutex_`. Only the worker's thread changes the
// members before it.
//
//   running   A peer that leaves between transfers ends only its own connection. stop(), the exit of the last peer, and
//             any other error lead on to:
//   draining  `failure_` is set. Zero-copy sends have been cancelled, and the device's copies get some time to end.
//   released  on_release() has failed the remaining requests. No memory is touched any more, and stop() returns.
class Worker final : public engine::ProgressHook {
 public:
  // The arguments must last until stop() has returned. `device` may be null.
  static std::shared_ptr<Worker> open(engine::CommState& comm_state, WorkerCallbacks& callbacks,
                                      const Registry& registry, const RmaConfig& config,
                                      std::unique_ptr<platform::Device> device, size_t threads);
  Worker(engine::CommState& comm_state, WorkerCallbacks& callbacks, const Registry& registry, const RmaConfig& config,
         std::unique_ptr<platform::Device> device);

  // These are for any thread, at any time.
  void submit(int peer, Request request) noexcept;
  // Call it after Registry::deregister(), so that the worker drops its references to the region.
  void on_deregister();
  // Fails the remaining requests, and waits until the worker touches no memory any more.
  void stop(const Error& why) noexcept;
  // The same without the wait. True if it has stopped.
  bool request_stop(const Error& why) noexcept;
  // Changes a few times a second while data moves between here and the peer.
  uint64_t progress_counter(int peer) const { return peers_[static_cast<size_t>(peer)].progress_counter; }

  platform::Progress advance() noexcept override;
  void on_tick(Time now) noexcept override;
  PollMode poll_mode() noexcept override;
  platform::Doorbell* doorbell() noexcept override { return &comm_state_.resources().doorbell; }
  void on_release() noexcept override;

 private:
  struct Peer {
    std::vector<std::shared_ptr<RequestState>> queued;  // before it has connected
    std::unique_ptr<PeerConnection> connection;
    std::optional<Error> exit_error;
    bool has_moved = false;
    Duration stalled_for{};
    std::atomic<uint64_t> progress_counter{0};

    bool is_awaited() const { return !queued.empty() || (connection && connection->awaits_peer()); }
  };

  int rank_of(const Peer& peer) const { return static_cast<int>(&peer - peers_.data()); }
  void wake() REQUIRES(mutex_);
  bool take_submissions();
  ConnectionEnv env_for(int peer, platform::Transport& transport) const;
  bool advance(Peer& peer);
  void disconnect(Peer& peer);
  void check_stall(Peer& peer, Duration period);
  void fail(const Error& why) noexcept;
  bool is_device_busy() noexcept { return staging_ && !is_device_given_up_ && !staging_->queue().is_idle(); }
  static void close(Peer& peer, const Error& why) noexcept;

  engine::CommState& comm_state_;
  WorkerCallbacks& callbacks_;
  const Registry& registry_;
  RmaConfig config_;
  Fragmenter::Limits limits_;
  std::optional<Staging> staging_;
  std::vector<Peer> peers_;
  size_t exited_peers_ = 0;
  Time last_stall_check_;
  std::optional<Error> failure_;
  bool is_stopped_ = false;
  Duration draining_for_{};
  bool is_device_given_up_ = false;
  std::shared_ptr<void> load_token_;  // counts this worker towards its thread's load

  Mutex mutex_;
  std::condition_variable released_;
  std::vector<std::pair<int, std::shared_ptr<RequestState>>> submitted_ GUARDED_BY(mutex_);
  std::optional<Error> end_ GUARDED_BY(mutex_);  // once this is set, submit() fails with it
  bool has_deregistration_ GUARDED_BY(mutex_) = false;
  bool is_released_ GUARDED_BY(mutex_) = false;
  std::atomic<bool> needs_attention_{false};
};

}  // namespace hccl::rma
