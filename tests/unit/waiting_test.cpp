#include "platform/wait/backoff.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/poll_until.h"

namespace hccl {
namespace {

TEST(Backoff, SleepsSoonerWhenItsYieldsTakeLong) {
  platform::Backoff backoff(false);
  int turns = 0;
  for (; backoff.pause(); ++turns) std::this_thread::sleep_for(std::chrono::milliseconds(8));
  EXPECT_LE(turns, 32);
  backoff.reset();
  EXPECT_TRUE(backoff.pause());
}

TEST(PollUntil, EndsWhenThePredicateHoldsOrAtTheDeadline) {
  int calls = 0;
  const auto is_third_call = [&] {
    ++calls;
    return calls == 3;
  };
  EXPECT_FALSE(poll_until(Time(), std::chrono::hours(1), is_third_call));
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(poll_until(Time::max(), std::chrono::microseconds(1), is_third_call));
  EXPECT_EQ(calls, 3);

  const Time deadline = Clock::now() + std::chrono::milliseconds(5);
  EXPECT_FALSE(poll_until(deadline, std::chrono::hours(1), [] { return false; }));
  EXPECT_TRUE(Clock::now() >= deadline);
}

}  // namespace
}  // namespace hccl
