#include "control/watchdog/link_activity.h"

#include "engine/exec/health_monitor.h"

namespace hccl::control {

bool LinkActivity::poll() {
  const std::lock_guard lock(mutex_);
  const bool are_quiescent = transports_.are_quiescent();
  if (!are_quiescent) ++epoch_;
  polled_quiescent_at_ = are_quiescent ? std::optional(Clock::now()) : std::nullopt;
  return are_quiescent;
}

bool LinkActivity::uses_added_transport() const {
  for (int peer = 0; peer < ranks_; ++peer) {
    for (size_t lane = 0; lane < platform::kLanes; ++lane) {
      const platform::Transport* const transport = transports_.transport_for(peer, static_cast<platform::Lane>(lane));
      if (transport && transport != &transports_.shm() && transport != &transports_.tcp() &&
          transport != transports_.verbs()) {
        return true;
      }
    }
  }
  return false;
}

std::optional<uint64_t> LinkActivity::idle_epoch() {
  const std::lock_guard lock(mutex_);
  // An added transport need not be thread-safe, so only a stalled call can vouch for it.
  const bool was_polled = polled_quiescent_at_ && Clock::now() - *polled_quiescent_at_ < engine::kStallExpiry;
  if (!was_polled && uses_added_transport()) return std::nullopt;
  // The first answer may be about bytes that arrived long ago.
  for (int attempt = 0; attempt < 2; ++attempt, ++epoch_) {
    const bool is_verbs_quiescent = !transports_.verbs() || transports_.verbs()->is_quiescent();
    if (transports_.tcp().is_quiescent() && is_verbs_quiescent) return epoch_;
  }
  return std::nullopt;
}

}  // namespace hccl::control
