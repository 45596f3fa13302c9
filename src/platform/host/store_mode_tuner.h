#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cassert>

#include "base/clock.h"
#include "platform/host/host_kernels.h"

namespace hccl::platform {

// Chooses at run time between cached and non-temporal stores for one step's slots in shared memory. Between cores that
// share no cache, non-temporal stores can be twice as fast as moving the lines from cache to cache; between cores that
// share one, they are three times slower. Neither the CPU model nor the topology tells which, as a hypervisor moves its
// virtual CPUs about. So the tuner times the current mode now and then, and probes the alternative.
class StoreModeTuner {
 public:
  static constexpr size_t kMinMessageBytes = 512;

  // Calls `fill` with the way to store a message of `bytes`, which are kMinMessageBytes or more.
  template <class Fill, class Now = decltype(&Clock::now)>
  void run(size_t bytes, Fill fill, Now now = Clock::now) {
    assert(bytes >= kMinMessageBytes);
    Bucket& bucket = buckets_[std::min<size_t>(std::bit_width(bytes / kMinMessageBytes), buckets_.size()) - 1];
    --bucket.until_sample;
    if (bucket.until_sample > 0) return fill(bucket.current);
    const StoreMode store = bucket.until_probe == 0 ? bucket.alternative() : bucket.current;
    const Time start = now();
    fill(store);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // or a short message is still in the store buffer
    const auto cost = static_cast<float>(to_seconds(now() - start) / static_cast<double>(bytes) +
                                         (store == StoreMode::kNonTemporal ? kReadersSecondsPerByte : 0));
    if (store == bucket.current) {
      bucket.record_current(cost);
    } else {
      bucket.record_alternative(cost);
    }
  }

 private:
  static constexpr uint8_t kSamplePeriod = 16;   // in messages
  static constexpr uint8_t kMaxProbePeriod = 8;  // between probes, in samples; a power of two
  static constexpr uint8_t kWinsToSwitch = 3;
  // After non-temporal stores the reader fetches the message from memory, at about 10 GB/s, which the writer's clock
  // does not see.
  static constexpr double kReadersSecondsPerByte = 1e-10;

  struct Bucket {
    StoreMode alternative() const {
      return current == StoreMode::kShared ? StoreMode::kNonTemporal : StoreMode::kShared;
    }

    // If the current mode has become slower than the alternative last was, the next message probes the alternative.
    void record_current(float cost) {
      current_cost = cost;
      --until_probe;
      if (cost > alternative_cost) until_probe = 0;
      until_sample = until_probe == 0 ? 1 : kSamplePeriod;
    }

    void record_alternative(float cost) {
      alternative_cost = cost;
      if (cost < current_cost) {
        period = 1;
        until_probe = 1;
        until_sample = 1;
        ++wins;
        if (wins < kWinsToSwitch) return;
        current = alternative();
        alternative_cost = current_cost;
      } else {
        if (period < kMaxProbePeriod) period *= 2;
        until_probe = period;
        until_sample = kSamplePeriod;
      }
      wins = 0;
    }

    StoreMode current = StoreMode::kShared;
    uint8_t until_sample = kSamplePeriod;
    uint8_t until_probe = 1;
    uint8_t period = 1;
    uint8_t wins = 0;
    float current_cost = 0;  // in seconds for a byte
    float alternative_cost = 0;
  };

  // One for each doubling, since a byte costs more in a short message. From 32 KiB on, that no longer matters.
  std::array<Bucket, 7> buckets_;
};

}  // namespace hccl::platform
