#include "control/watchdog/link_activity.h"

#include "engine/exec/health_monitor.h"

namespace hccl::control {

bool LinkActivity::poll() {
  const LockGuard lock(mutex_);
  const bool are_quiescent = transports_.are_quiescent();
  if (!are_quiescent) ++epoch_;
  polled_quiescent_at_ = are_quiescent ? std::optional(Clock::now()) : std::nullopt;
  return are_quiescent;
}

bool LinkActivity::is_in_use(const platform::Transport& transport) const {
  for (int peer = 0; peer < ranks_; ++peer) {
    for (size_t lane = 0; lane < platform::kLanes; ++lane) {
      if (transports_.transport_for(peer, static_cast<platform::Lane>(lane)) == &transport) return true;
    }
  }
  return false;
}

std::optional<uint64_t> LinkActivity::idle_epoch() {
  const LockGuard lock(mutex_);
  // A transport without failover need not be thread-safe, so only a stalled call can vouch for it.
  const bool was_polled = polled_quiescent_at_ && Clock::now() - *polled_quiescent_at_ < engine::kStallExpiry;
  const auto needs_polling = [&](const auto& transport) { return !transport->as_failover() && is_in_use(*transport); };
  if (!was_polled && std::ranges::any_of(transports_.network(), needs_polling)) return std::nullopt;
  // The first answer may be about bytes that arrived long ago.
  for (int attempt = 0; attempt < 2; ++attempt) {
    bool all_are = true;
    for (const auto& transport : transports_.network()) {
      if (transport->as_failover()) all_are &= transport->is_quiescent();
    }
    all_are &= transports_.tcp().is_quiescent();
    if (all_are) return epoch_;
    ++epoch_;
  }
  return std::nullopt;
}

}  // namespace hccl::control
