#include "platform/wait/backoff.h"

#include <gtest/gtest.h>

#include <thread>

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

}  // namespace
}  // namespace hccl
