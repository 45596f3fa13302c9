#pragma once

#include "base/mutex.h"
#include "hixl/notification_queue.h"
#include "hixl/region_table.h"
#include "hixl/wireup.h"
#include "rma/worker.h"

namespace hccl::hixl {

// The state that an endpoint shares with its connections.
struct EndpointState {
  explicit EndpointState(int device) : region_table(device) {}

  RegionTable region_table;
  NotificationQueue notifications;
  platform::Doorbell connection_ended;
};

// The object behind a hixlPeer_t: a session of two ranks, and the rma::Worker that drives it. Any thread may use it,
// and the WorkerCallbacks run on the worker's thread. Once the connection has ended, every request fails with the
// reason.
class Connection final : rma::WorkerCallbacks {
 public:
  static std::shared_ptr<Connection> open(Wireup wireup, std::shared_ptr<EndpointState> endpoint_state);
  Connection(Wireup wireup, std::shared_ptr<EndpointState> endpoint_state);
  ~Connection() override { end("was dropped"); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  hixlPeer_t handle() const { return handle_; }
  bool is_incoming() const { return peer_ == 0; }
  const EndpointState& endpoint_state() const { return *endpoint_state_; }
  const char* transport() const { return transport_.c_str(); }
  std::optional<Error> failure() const;

  // Any failure goes to the request's `on_end`.
  void submit(rma::Request request) noexcept;
  std::shared_ptr<Completion> start_rpc(std::string rpc);
  // Waits for the response.
  std::string run_rpc(std::string rpc);
  void on_deregister() { worker()->on_deregister(); }

  // Fails the remaining requests, and releases the session. `how` completes the error text "the connection to X ...".
  void end(std::string_view how) noexcept;

 private:
  std::shared_ptr<rma::Worker> worker() const;

  std::function<void()> admit_note(int peer, std::string_view note) override;
  std::string handle_rpc(std::string_view rpc) override;
  void on_end(const Error& why) noexcept override;
  Duration timeout() const override { return wireup_.session->settings().transfer.timeout; }
  platform::Transport* transport_for(int peer) override {
    return wireup_.session->transports().transport_for(peer, rma::kLane);
  }
  std::string describe(int /*peer*/) const override { return description_; }

  std::shared_ptr<EndpointState> endpoint_state_;
  int peer_;
  std::string description_;
  Wireup wireup_;
  std::string transport_;
  hixlPeer_t handle_ = nullptr;
  std::once_flag ending_;

  mutable Mutex mutex_;
  std::shared_ptr<rma::Worker> worker_ GUARDED_BY(mutex_);
  std::optional<Error> failure_ GUARDED_BY(mutex_);
};

}  // namespace hccl::hixl
