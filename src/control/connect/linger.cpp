#include "control/connect/linger.h"

#include "base/log.h"

namespace hccl::control {

bool Linger::should_continue(bool holds_relayed_bytes, Time last_relayed, bool has_unsent_messages) {
  using namespace std::chrono_literals;
  constexpr Duration kAckGracePeriod = 1s;  // acks of the last bytes may have no other way back
  const Time now = Clock::now();
  if (has_unsent_messages && now - start_ < 20ms) return true;
  const bool is_relaying = holds_relayed_bytes || (last_relayed != Time() && now < last_relayed + kAckGracePeriod);
  if (!is_relaying || now - start_ >= max_relay_time_) return false;
  if (now - start_ > 5s && !has_warned_) {
    has_warned_ = true;
    log(LogLevel::kWarn, "rank {}: destroy waits for up to HCCL_HOST_TIMEOUT while it relays data for other ranks",
        rank_);
  }
  return true;
}

}  // namespace hccl::control
