#include "platform/link/rail_weights.h"

#include <algorithm>

namespace hccl::platform {
namespace {

constexpr double kMinLagRatio = 2;
constexpr double kSlowSpeedRatio = 0.7;
constexpr int kSlowScoreThreshold = 4;
constexpr double kMinDecreaseFactor = 0.25;       // the others may be far from their nominal speeds too
constexpr double kMinWeightFraction = 1 / 256.0;  // so that the rail's recovery can still be seen
constexpr double kGrowth = 1.5;
constexpr Duration kHold = std::chrono::seconds(3);

}  // namespace

RailWeights::RailWeights(std::span<const double> bytes_per_ns) : rails_(bytes_per_ns.size()) {
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    rails_[rail].weight = rails_[rail].nominal = bytes_per_ns[rail];
  }
}

// A rail that lags at two updates in a row was busy in between, so what it delivered measures its speed. Any rail seems
// slow now and then, so its weight falls only if it is slow often, and hardly ever ahead.
void RailWeights::update(std::span<const Sample> samples, Time now) {
  std::array<double, kMaxRails> lags{};
  for (size_t rail = 0; rail < samples.size(); ++rail) {
    lags[rail] = static_cast<double>(samples[rail].waiting) / weight(rail);
  }
  const auto [least_lag, most_lag] = std::ranges::minmax(std::span(lags).first(samples.size()));
  const double nanoseconds = 1e9 * to_seconds(now - updated_at_);
  updated_at_ = now;

  for (size_t rail = 0; rail < samples.size(); ++rail) {
    RailState& state = rails_[rail];
    const uint64_t delivered = std::max(samples[rail].delivered, state.delivered);
    const double speed = static_cast<double>(delivered - state.delivered) / nanoseconds;
    state.delivered = delivered;
    const bool is_lagging = lags[rail] > kMinLagRatio * least_lag;
    const bool is_slow = state.was_lagging && is_lagging && speed < kSlowSpeedRatio * weight(rail);
    state.was_lagging = is_lagging;
    const bool is_first = lags[rail] == least_lag;
    state.slow_score =
        std::clamp(state.slow_score + (is_slow ? 1 : 0) - (is_first && most_lag > 0 ? 2 : 0), 0, kSlowScoreThreshold);
    if (is_slow && state.slow_score == kSlowScoreThreshold) {
      state.weight = std::max({speed, kMinDecreaseFactor * weight(rail), kMinWeightFraction * state.nominal});
      state.held_until = now + kHold;
    } else if (is_first && now >= state.held_until) {
      state.weight = std::min(kGrowth * weight(rail), state.nominal);
    }
  }
}

}  // namespace hccl::platform
