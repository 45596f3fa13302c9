#include "platform/link/failover_transport.h"

#include <cassert>

namespace hccl::platform {

FailoverLink& FailoverTransport::attach(int peer, Lane lane, std::unique_ptr<Path> path) {
  const LockGuard lock(mutex_);
  assert(!links_.contains({peer, lane}));
  return links_.try_emplace({peer, lane}, peer, lane, std::move(path)).first->second;
}

bool FailoverTransport::is_attached(int peer, Lane lane) {
  const LockGuard lock(mutex_);
  return links_.contains({peer, lane});
}

FailoverLink& FailoverTransport::link(int peer, Lane lane) {
  const LockGuard lock(mutex_);
  return links_.at({peer, lane});
}

void FailoverTransport::cancel_zero_copy() noexcept {
  const LockGuard lock(mutex_);
  for (auto& [key, link] : links_) link.cancel_zero_copy();
}

void FailoverTransport::cancel_zero_copy_to(int peer, Lane lane) noexcept {
  const LockGuard lock(mutex_);
  if (const auto found = links_.find({peer, lane}); found != links_.end()) found->second.cancel_zero_copy_to_peer();
}

std::optional<Transport::LinkError> FailoverTransport::find_link_error() {
  const LockGuard lock(mutex_);
  for (auto& [key, link] : links_) {
    if (auto reason = link.find_link_error(Clock::now())) return LinkError{key.first, std::move(*reason)};
    if (error_doorbell_ && link.path_error()) error_doorbell_->ring();
  }
  return std::nullopt;
}

bool FailoverTransport::is_quiescent() noexcept {
  const LockGuard lock(mutex_);
  bool all_are = true;
  for (auto& [key, link] : links_) all_are &= link.is_quiescent();
  return all_are;
}

void FailoverTransport::tick(Time now) {
  const LockGuard lock(mutex_);
  for (auto& [key, link] : links_) link.tick(now);
}

// Arms all paths, because the last poll before the sleep may come to wait for any of them.
void FailoverTransport::set_armed(bool armed) noexcept {
  if (!armed) return;
  const LockGuard lock(mutex_);
  before_arming();
  for (auto& [key, link] : links_) link.arm();
}

void FailoverTransport::add_events(std::pmr::vector<pollfd>& events) {
  const LockGuard lock(mutex_);
  for (auto& [key, link] : links_) link.add_events(events);
}

}  // namespace hccl::platform
