#include "platform/host/store_mode_tuner.h"

#include <gtest/gtest.h>

namespace hccl {
namespace {

using namespace std::chrono_literals;

// How many of 1,000 messages of 100 kB use non-temporal stores, on a clock that shows the given times.
int non_temporal_messages(platform::StoreModeTuner& trial, Duration shared, Duration streamed) {
  int count = 0;
  Time now;
  const auto fill = [&](platform::StoreMode store) {
    now += store == platform::StoreMode::kNonTemporal ? streamed : shared;
    count += store == platform::StoreMode::kNonTemporal ? 1 : 0;
  };
  for (int message = 0; message < 1000; ++message) trial.run(100'000, fill, [&] { return now; });
  return count;
}

TEST(StoreModeTuner, FollowsTheCoresAsTheyMove) {
  platform::StoreModeTuner trial;
  EXPECT_LT(non_temporal_messages(trial, 5us, 6us), 20);
  EXPECT_GT(non_temporal_messages(trial, 25us, 6us), 850);
  EXPECT_LT(non_temporal_messages(trial, 5us, 6us), 150);
}

TEST(StoreModeTuner, DropsAModeThatHasBecomeSlowWithinThirtyMessages) {
  for (int phase = 0; phase < 16; ++phase) {
    platform::StoreModeTuner trial;
    for (int thousands = 0; thousands <= phase; ++thousands) non_temporal_messages(trial, 5us, 6us);
    const int shared = 1000 - non_temporal_messages(trial, 25us, 6us);
    constexpr int kLaterChallenges = 10;
    EXPECT_LT(shared, 30 + kLaterChallenges) << phase;
  }
}

TEST(StoreModeTuner, DoesNotCompareAFullSliceWithAShortTail) {
  platform::StoreModeTuner trial;
  Time now;
  int streamed_slices = 0;
  for (int call = 0; call < 1000; ++call) {
    for (const int bytes : {100'000, 600}) {
      const auto fill = [&](platform::StoreMode store) {
        now += 1us + (store == platform::StoreMode::kNonTemporal ? 60us : 50us) * bytes / 1'000'000;
        streamed_slices += store == platform::StoreMode::kNonTemporal && bytes > 600 ? 1 : 0;
      };
      trial.run(static_cast<size_t>(bytes), fill, [&] { return now; });
    }
  }
  EXPECT_LT(streamed_slices, 20);
}

TEST(StoreModeTuner, CountsWhatNonTemporalStoresCostTheReader) {
  platform::StoreModeTuner trial;
  EXPECT_LT(non_temporal_messages(trial, 12us, 6us), 20);
}

}  // namespace
}  // namespace hccl
