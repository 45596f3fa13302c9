#pragma once

#include <list>

#include "base/mutex.h"
#include "hixl/connection.h"
#include "hixl/listener.h"

namespace hccl::hixl {

// The object behind a hixlEndpoint_t: a listening socket, registered memory, and connections to other endpoints. Any
// thread may use it. Its own thread runs an event loop that accepts connections and reaps those that have ended.
class Endpoint {
 public:
  Endpoint(std::string_view address, std::string token, int device);
  ~Endpoint() { close(); }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  const std::string& address() const { return listener_.addresses; }
  const std::string& token() const { return token_; }
  EndpointState& state() const { return *endpoint_state_; }

  hixlPeer_t connect(std::string_view address, std::string_view token, Duration timeout);
  void deregister(Key key, bool is_cache);
  bool is_closed() const { return is_closed_; }
  void close() noexcept;

 private:
  // Each accepted connection is wired up on a thread of its own, so that a slow one delays no other.
  struct AcceptTask {
    std::thread thread;
    std::atomic<bool> has_ended{false};
  };

  hixlPeer_t wire_up(net::FramedSocket framed_socket, int rank, Time deadline);
  std::vector<std::shared_ptr<Connection>> connections();
  void serve() noexcept;
  void start_accept_task(net::FramedSocket framed_socket);
  void reap_ended();

  Settings settings_;
  std::string token_;
  int device_;
  std::shared_ptr<EndpointState> endpoint_state_;
  EndpointListener listener_;
  std::atomic<bool> is_closed_{false};
  std::once_flag closing_;

  Mutex mutex_;
  std::vector<std::shared_ptr<Connection>> connections_ GUARDED_BY(mutex_);

  // These belong to the endpoint's thread. The first two hold the handles of ended connections.
  std::vector<hixlPeer_t> ended_outgoing_;
  std::deque<hixlPeer_t> ended_incoming_;
  std::list<AcceptTask> accept_tasks_;
  std::thread thread_;
};

}  // namespace hccl::hixl
