#include "support/trial.h"

namespace test {
namespace {

hcclPriority_t priority_of(hcclComm_t comm) {
  hcclPriority_t priority = hcclPriorityDefault;
  EXPECT_OK(hcclCommGetPriority(comm, &priority));
  return priority;
}

TEST(Priorities, ComeFromTheOptionsTheParentOrTheSetting) {
  World(2).run([](const Rank& self) {
    const Rank high = split_with(self, hcclPriorityHigh);
    const Rank child = split_with(high, hcclPriorityDefault);
    hcclConfig_t config = HCCL_CONFIG_INITIALIZER;
    hcclComm_t shrunk = nullptr;
    int other = 1 - self.rank;
    ASSERT_OK(hcclCommShrink(high.comm, &other, 1, &shrunk, &config, HCCL_SHRINK_DEFAULT));
    EXPECT_EQ(priority_of(self.comm), hcclPriorityNormal);
    for (hcclComm_t comm : {high.comm, child.comm, shrunk}) {
      EXPECT_EQ(priority_of(comm), hcclPriorityHigh);
      EXPECT_OK(hcclCommDestroy(comm));
    }
  });
  hcclOptions_t options = HCCL_OPTIONS_INITIALIZER;
  options.priority = hcclMaxPriority;
  hcclComm_t comm = nullptr;
  EXPECT_TRUE(
      fails_with(hcclCommInitAllWithOptions(&comm, 1, nullptr, &options), hcclInvalidArgument, {"options.priority"}));
  options.size = offsetof(hcclOptions_t, priority);  // from a header that has no priorities
  ASSERT_OK(hcclCommInitAllWithOptions(&comm, 1, nullptr, &options));
  EXPECT_OK(hcclCommDestroy(comm));
  EXPECT_TRUE(fails_with(hcclGroupSetCritical(), hcclInvalidUsage, {"hcclGroupStart"}));
  const ScopedVariable low("HCCL_PRIORITY", "low");
  EXPECT_EQ(priority_of(World(1)[0]), hcclPriorityLow);
}

// Each rank's urgent call can end only after its peer's bulk call has.
TEST(Priorities, UrgentWorkThatIsHeldUpHoldsUpNothing) {
  World(2).run([](const Rank& self) {
    const Rank high = split_with(self, hcclPriorityHigh);
    hcclStream_t stream = nullptr;
    ASSERT_OK(hcclStreamCreate(&stream));
    Trial urgent({Kind::kAllReduce, 1000000, hcclInt32}, high);
    Trial bulk({Kind::kAllReduce, 1000000, hcclInt32}, self);
    const auto issue_urgent = [&] {
      hcclGroupStart();
      EXPECT_OK(hcclGroupSetCritical());
      EXPECT_OK(urgent.issue(stream));
      EXPECT_OK(hcclGroupEnd());
    };
    hcclStream_t bulk_stream = nullptr;
    ASSERT_OK(hcclStreamCreate(&bulk_stream));
    if (self.rank == 0) issue_urgent();
    EXPECT_OK(bulk.issue(bulk_stream));
    EXPECT_OK(hcclStreamDestroy(bulk_stream));
    if (self.rank == 1) issue_urgent();
    EXPECT_OK(hcclStreamDestroy(stream));
    EXPECT_TRUE(urgent.is_right());
    EXPECT_TRUE(bulk.is_right());
    EXPECT_OK(hcclCommDestroy(high.comm));
  });
}

}  // namespace
}  // namespace test
