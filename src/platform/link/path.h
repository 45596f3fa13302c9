#pragma once

#include <poll.h>

#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "platform/link/link.h"

namespace hccl::platform {

// One connection that carries both directions of a lane, until it fails and a FailoverLink replaces it. The link's
// mutex is held during every call, also those of the inlet and the outlet. Any thread may destroy a path, and may take
// its time.
class Path {
 public:
  static constexpr size_t kMaxUndelivered = 16;

  virtual ~Path() = default;

  virtual Inlet& inlet() = 0;
  virtual Outlet& outlet() = 0;

  // How many of the latest committed messages the peer may lack, at most kMaxUndelivered. The link replays them after a
  // failure, so their bytes must stay where reserve() put them. The peer's inlet must deliver all earlier messages,
  // even after the path has failed or either end has closed it.
  virtual size_t undelivered() const noexcept = 0;

  // Why the path has failed, if a call is waiting for it. Asked a few times a second during a stall.
  virtual std::optional<std::string> find_error(Time now) = 0;
  // Why the inlet has ended, if a new path would not help.
  virtual std::optional<std::string> fatal_error() const { return std::nullopt; }

  // Stops whatever moves bytes by itself, and cancels zero-copy. From then on the link uses only the inlet.
  virtual void close() noexcept {}

  // The link fails back until it has a path with as many rails as its first.
  virtual size_t rails() const noexcept { return 1; }

  // The open path's part in the functions of NetworkTransport and Doorbell::Watch.
  virtual bool is_quiescent() noexcept = 0;
  virtual void add_events(std::pmr::vector<pollfd>& /*events*/) {}
  virtual void arm() noexcept {}
  virtual void cancel_zero_copy() noexcept {}
  virtual bool may_still_deliver() noexcept { return false; }
  virtual void tick(Time /*now*/) {}
};

}  // namespace hccl::platform
