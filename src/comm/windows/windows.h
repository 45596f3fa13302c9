#pragma once

#include "base/serialize.h"
#include "comm/communicator.h"
#include "rma/worker.h"

namespace hccl::comm {

// A communicator's RMA windows (put, signal and wait), from the first registration on. The target makes no call for a
// put, so an rma::Worker serves them, on a second session with the same ranks.
//
// A put is an RMA write with a note, and a signal is one without data. Each note adds one to the target's count of
// signals from that peer, and a wait consumes that count.
//
// The thread that holds the CommLock, or the setup thread, uses `windows_`. The thread that drives a call runs its
// RmaRequest. The worker's thread runs the WorkerCallbacks, and passes its results on through the atomics of Signals.
class Windows final : public engine::RmaBackend, rma::WorkerCallbacks {
 public:
  // These are for the thread that holds the CommLock. The returned setup sets `handle`.
  static Communicator::Setup registration(Communicator& communicator, std::span<std::byte> memory,
                                          hcclWindow_t& handle);
  // Throws if the communicator has never had a window.
  static Windows& of(Communicator& communicator);
  void deregister(hcclWindow_t handle);
  std::byte* memory_of(hcclWindow_t handle) const { return window(handle).memory; }
  // Checks that the put fits the peer's window, and gives its key and offset.
  engine::RmaArgs resolve_target(const engine::Call& put, hcclWindow_t handle, size_t offset) const;

  explicit Windows(Communicator& communicator);
  ~Windows() override { close(); }
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;

  std::unique_ptr<RmaRequest> start(const engine::Call& call) override;
  void close() noexcept override { worker_->stop(closed_); }

 private:
  class ProgressProbe;
  class Put;
  class PutToSelf;
  class Wait;

  struct Window {
    uint32_t number;  // the same on all ranks; also the memory region's key
    std::byte* memory;
    std::vector<size_t> sizes;
  };

  struct Signals {
    std::atomic<uint64_t> arrived{0};
    uint64_t taken = 0;
    std::optional<Error> end;  // set once, before `has_ended`
    std::atomic<bool> has_ended{false};
  };

  hcclWindow_t add(rma::MemoryRegion region);
  const Window& window(hcclWindow_t handle) const;
  Signals& signals_from(int peer) { return signals_[static_cast<size_t>(peer)]; }

  std::function<void()> admit_note(int peer, std::string_view note) override;
  std::string handle_rpc(std::string_view /*rpc*/) override { throw Malformed(); }
  void on_peer_exit(int peer, const Error& why) noexcept override;
  void on_end(const Error& why) noexcept override;
  Duration timeout() const override { return watchdog_.timeout(); }
  platform::Transport* transport_for(int peer) override {
    return session_->transports().transport_for(peer, rma::kLane);
  }
  std::string describe(int peer) const override { return session_->peer_table().describe(peer); }

  // These two belong to the communicator's own session, not to `session_`.
  engine::CommState& comm_state_;
  const control::Watchdog& watchdog_;
  std::shared_ptr<Session> session_;
  rma::Registry registry_;
  std::map<hcclWindow_t, Window> windows_;
  uint32_t last_number_ = 0;
  std::vector<Signals> signals_;
  const Error closed_{hcclInvalidUsage, "the communicator has failed, or was destroyed"};
  std::shared_ptr<rma::Worker> worker_;
};

}  // namespace hccl::comm
