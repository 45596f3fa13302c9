#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/clock.h"
#include "base/types.h"

namespace hccl::platform {

// Multi-rail striping: each rail's share of a message. The shares follow the rails' nominal speeds, unless a rail is
// measured to lag behind.
class RailWeights {
 public:
  static constexpr size_t kMaxRails = 8;

  // One rail's counters, in bytes.
  struct Sample {
    uint64_t delivered;
    size_t waiting;  // for the network, and not for the peer
  };

  explicit RailWeights(std::span<const double> bytes_per_ns);

  // From any thread. Calls `use(rail, offset, length)` for each rail in turn.
  void split(size_t bytes, auto use) const;
  // Only its ratio to the others matters.
  double weight(size_t rail) const { return rails_[rail].weight.load(std::memory_order_relaxed); }

  // The control thread calls it a few times a second, with a sample for each rail.
  void update(std::span<const Sample> samples, Time now);

 private:
  struct RailState {
    double nominal = 0;
    std::atomic<double> weight{0};
    uint64_t delivered = 0;
    bool was_lagging = false;
    int slow_score = 0;
    Time held_until;
  };

  std::vector<RailState> rails_;
  Time updated_at_;
};

void RailWeights::split(size_t bytes, auto use) const {
  std::array<double, kMaxRails> weights{};
  double sum = 0;
  for (size_t rail = 0; rail < rails_.size(); ++rail) sum += weights[rail] = weight(rail);
  size_t offset = 0;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    const size_t share =
        static_cast<size_t>(static_cast<double>(bytes) * weights[rail] / sum) / kCacheLine * kCacheLine;
    const size_t length = rail + 1 < rails_.size() ? share : bytes - offset;
    use(rail, offset, length);
    offset += length;
  }
}

}  // namespace hccl::platform
