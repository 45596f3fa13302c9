#include "hixl/endpoint.h"

#include "base/handles.h"

namespace hccl::hixl {
namespace {

// Each endpoint has settings of its own, and its peers need not match those that concern collectives.
Settings endpoints_settings() {
  Settings settings = apply_settings();
  if (settings.unreadable) throw Error(*settings.unreadable);
  settings.topology_file.clear();
  settings.exec_timeout = settings.transfer.timeout;
  return settings;
}

}  // namespace

Endpoint::Endpoint(std::string_view address, std::string token, int device)
    : settings_(endpoints_settings()),
      token_(std::move(token)),
      device_(device),
      endpoint_state_(std::make_shared<EndpointState>(device)),
      listener_(EndpointListener::open(address, token_, settings_)),
      thread_(start_thread("hccl-endpoint", [this] { serve(); })) {}

hixlPeer_t Endpoint::wire_up(net::FramedSocket framed_socket, int rank, Time deadline) {
  Wireup wireup = Wireup::run(std::move(framed_socket), rank, settings_, device_, {deadline, is_closed_});
  const LockGuard lock(mutex_);
  if (is_closed_) throw Error(hcclInvalidUsage, "the endpoint was destroyed");
  connections_.reserve(connections_.size() + 1);
  return connections_.emplace_back(Connection::open(std::move(wireup), endpoint_state_))->handle();
}

hixlPeer_t Endpoint::connect(std::string_view address, std::string_view token, Duration timeout) {
  constexpr Duration kMinWireupTimeout = std::chrono::seconds(15);  // outlasts a failed verbs negotiation
  const Time deadline = Clock::now() + timeout;
  net::FramedSocket framed_socket = EndpointListener::connect(address, token, settings_, {deadline, is_closed_});
  try {
    const Time now = Clock::now();
    return wire_up(std::move(framed_socket), 0,
                   std::max(now + kMinWireupTimeout, std::min(deadline, now + settings_.connect_timeout)));
  } catch (const Error& error) {
    throw Error(error.code(), "cannot connect to {}: {}", address, error.what());
  }
}

std::vector<std::shared_ptr<Connection>> Endpoint::connections() {
  const LockGuard lock(mutex_);
  return connections_;
}

void Endpoint::deregister(Key key, bool is_cache) {
  const std::vector<std::shared_future<void>> ends = endpoint_state_->region_table.remove(key, is_cache);
  for (const auto& connection : connections()) connection->on_deregister();
  for (const std::shared_future<void>& end : ends) end.wait();
}

void Endpoint::start_accept_task(net::FramedSocket framed_socket) {
  AcceptTask& accept_task = accept_tasks_.emplace_back();
  try {
    accept_task.thread = start_thread(
        "hccl-setup", [this, &accept_task, shared = std::make_shared<net::FramedSocket>(std::move(framed_socket))] {
          try {
            wire_up(std::move(*shared), 1, Clock::now() + settings_.connect_timeout);
          } catch (...) {
            if (!is_closed_) {
              log(LogLevel::kWarn, "an incoming connection to {} was lost: {}", address(), current_error().what());
            }
          }
          accept_task.has_ended = true;
          endpoint_state_->connection_ended.ring();
        });
  } catch (...) {
    accept_tasks_.pop_back();
    throw;
  }
}

// The application never sees some incoming connections, so it cannot be required to disconnect them. The latest keep
// their handles, so that they can still report why they ended.
void Endpoint::reap_ended() {
  constexpr size_t kMaxEndedIncoming = 1024;
  accept_tasks_.remove_if([](AcceptTask& accept_task) {
    if (!accept_task.has_ended) return false;
    accept_task.thread.join();
    return true;
  });
  for (const auto& connection : connections()) {
    if (!connection->failure()) continue;
    connection->end("has ended");
    if (connection->is_incoming()) {
      ended_incoming_.push_back(connection->handle());
    } else {
      ended_outgoing_.push_back(connection->handle());
    }
    const LockGuard lock(mutex_);
    std::erase(connections_, connection);
  }
  std::erase_if(ended_outgoing_, [](hixlPeer_t handle) { return !HandleMap<Connection>::has(handle); });
  while (ended_incoming_.size() > kMaxEndedIncoming) {
    HandleMap<Connection>::remove(ended_incoming_.front());
    ended_incoming_.pop_front();
  }
}

void Endpoint::serve() noexcept {
  const platform::Doorbell& doorbell = endpoint_state_->connection_ended;
  for (bool has_warned = false; !is_closed_;) {
    try {
      net::Poller poller(Time::max());
      poller.watch(doorbell.descriptor());
      listener_.acceptor.add_waits(poller);
      poller.wait();
      if (poller.is_ready(doorbell.descriptor())) {
        doorbell.drain();
        reap_ended();
      }
      for (net::Acceptor::Accepted& accepted : listener_.acceptor.advance(poller)) {
        start_accept_task(std::move(accepted.connection));
      }
    } catch (...) {
      if (!has_warned) {
        has_warned = true;
        log(LogLevel::kWarn, "the endpoint at {} cannot accept a connection: {}", address(), current_error().what());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
}

void Endpoint::close() noexcept {
  std::call_once(closing_, [&] {
    std::vector<std::shared_ptr<Connection>> all;
    {
      const LockGuard lock(mutex_);
      is_closed_ = true;
      all = connections_;
    }
    endpoint_state_->connection_ended.ring();
    thread_.join();
    for (AcceptTask& accept_task : accept_tasks_) accept_task.thread.join();
    listener_.acceptor.close();
    for (const auto& connection : all) {
      connection->end("has ended with its endpoint");
      HandleMap<Connection>::remove(connection->handle());
    }
    std::ranges::for_each(ended_outgoing_, HandleMap<Connection>::remove);
    std::ranges::for_each(ended_incoming_, HandleMap<Connection>::remove);
    endpoint_state_->notifications.close();
    endpoint_state_->region_table.visit_caches(&KvArrivals::close);
  });
}

}  // namespace hccl::hixl
