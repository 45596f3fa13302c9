#pragma once

#include <map>

#include "base/mutex.h"
#include "platform/link/failover_link.h"
#include "platform/link/network_transport.h"

namespace hccl::platform {

// A network transport whose lanes survive a broken connection. The subclass only builds Paths, by the steps of
// NetworkTransport, which may run again on a lane that is in use. This class keeps a FailoverLink for each lane.
class FailoverTransport : public NetworkTransport {
 public:
  using NetworkTransport::NetworkTransport;

  // Once both ends are ready: hands over what the steps have built, and forgets it.
  virtual std::unique_ptr<Path> take_path(int peer, Lane lane) = 0;
  // False if messages may lie in memory that TCP cannot reach.
  virtual bool may_fall_back() const noexcept { return true; }

  // The doorbell rings when a link has a path error. Call this before attach().
  void set_error_doorbell(const Doorbell& error_doorbell) { error_doorbell_ = &error_doorbell; }
  // Gives a lane its first path, before its links are asked for.
  FailoverLink& attach(int peer, Lane lane, std::unique_ptr<Path> path);

  FailoverTransport* as_failover() noexcept final { return this; }
  Capabilities capabilities() const noexcept override { return {.queues_messages = true}; }
  Inlet& inlet(int peer, Lane lane) final { return link(peer, lane); }
  Outlet& outlet(std::span<const int> peers, Lane lane) final { return link(peers.front(), lane); }
  void cancel_zero_copy() noexcept final;
  void cancel_zero_copy_to(int peer, Lane lane) noexcept final;
  bool may_still_deliver(int peer, Lane lane) noexcept final { return link(peer, lane).may_still_deliver(); }
  std::optional<LinkError> find_link_error() final;
  // From any thread.
  bool is_quiescent() noexcept final;
  void tick(Time now) override;
  void set_armed(bool armed) noexcept final;
  void add_events(std::pmr::vector<pollfd>& events) override;

 protected:
  bool is_attached(int peer, Lane lane);
  // For the destructor of a subclass whose paths use its members.
  void destroy_links() noexcept {
    const LockGuard lock(mutex_);
    links_.clear();
  }

  // For a subclass whose paths share a source of events. The mutex is held during before_arming().
  Mutex& mutex() { return mutex_; }
  virtual void before_arming() noexcept {}

 private:
  FailoverLink& link(int peer, Lane lane);

  const Doorbell* error_doorbell_ = nullptr;
  Mutex mutex_;  // for the map, not for the links in it
  std::map<LaneKey, FailoverLink> links_ GUARDED_BY(mutex_);
};

}  // namespace hccl::platform
