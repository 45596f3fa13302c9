#pragma once

#include <algorithm>

#include "base/clock.h"
#include "platform/device.h"

namespace hccl {

// Chooses how one step fills its slots in shared memory. Between cores that share no cache, a detour through memory
// can be twice as fast as handing the lines over; between neighbours it is three times slower. Neither the CPU model
// nor the topology tells which, as a hypervisor moves its virtual CPUs about. So now and then both ways are timed.
class StoreTrial {
 public:
  static constexpr size_t kShortestMessage = 4 << 10;

  // Calls `fill` with the way to store a message of `bytes`.
  template <class Fill, class Now = decltype(&Clock::now)>
  void run(size_t bytes, Fill fill, Now now = Clock::now) {
    if (--until_verdict_ > 1) return fill(favourite_);
    const bool is_challenge = until_verdict_ == 0;
    const Store store = is_challenge ? challenger() : favourite_;
    const Time start = now();
    fill(store);
    const double cost = to_seconds(now() - start) / static_cast<double>(bytes) +
                        (store == Store::kStreamed ? kReadersSecondsPerByte : 0);
    if (is_challenge) judge(cost);
    favourites_cost_ = cost;
  }

 private:
  static constexpr unsigned kShortestPeriod = 4;
  static constexpr unsigned kLongestPeriod = 128;
  static constexpr unsigned kWinsToSwitch = 3;
  // The reader of a streamed message fetches it from memory, at about 10 GB/s, which the writer's clock does not see.
  static constexpr double kReadersSecondsPerByte = 1e-10;

  Store challenger() const { return favourite_ == Store::kShared ? Store::kStreamed : Store::kShared; }

  void judge(double challengers_cost) {
    wins_ = challengers_cost < favourites_cost_ ? wins_ + 1 : 0;
    until_verdict_ = period_ = wins_ > 0 ? kShortestPeriod : std::min(2 * period_, kLongestPeriod);
    if (wins_ < kWinsToSwitch) return;
    favourite_ = challenger();
    wins_ = 0;
  }

  Store favourite_ = Store::kShared;
  unsigned period_ = kShortestPeriod;
  unsigned until_verdict_ = 2 * kShortestPeriod;
  unsigned wins_ = 0;
  double favourites_cost_ = 0;
};

}  // namespace hccl
