// Revoke, shrink and grow, among ranks that all live.
#include <latch>
#include <thread>

#include "support/notices.h"
#include "support/trial.h"
#include "support/windows.h"

namespace test {
namespace {

void expect_works_and_destroy(hcclComm_t comm, int rank, int ranks) {
  int given = -1;
  EXPECT_OK(hcclCommUserRank(comm, &given));
  EXPECT_EQ(given, rank);
  EXPECT_OK(checked_sum({comm, rank, ranks}, 10000));
  EXPECT_OK(hcclCommDestroy(comm));
}

// Of neighbours, two by two.
Rank split_into_pairs(const Rank& parent) {
  Rank pair{nullptr, parent.rank % 2, 2};
  EXPECT_OK(hcclCommSplit(parent.comm, parent.rank / 2, 0, &pair.comm, nullptr));
  return pair;
}

TEST(Shrink, KeepsTheOrderAndNeedsNothingFromTheExcluded) {
  World(5).run([](const Rank& self) {
    if (self.rank == 0 || self.rank == 3) return;
    for (int turn = 0; turn < 2; ++turn) {
      std::array excluded{3, 0, 3};
      hcclComm_t rest = nullptr;
      ASSERT_OK(hcclCommShrink(self.comm, excluded.data(), 3, &rest, nullptr, HCCL_SHRINK_DEFAULT));
      expect_works_and_destroy(rest, self.rank == 4 ? 2 : self.rank - 1, 3);
    }
  });
}

// So many that some ranks forward the bootstrap payloads to others, in several out-of-band messages.
TEST(Shrink, WorksAmongManyRanks) {
  World(36).run([](const Rank& self) {
    int excluded = 0;
    if (self.rank == excluded) return;
    hcclComm_t rest = nullptr;
    ASSERT_OK(hcclCommShrink(self.comm, &excluded, 1, &rest, nullptr, HCCL_SHRINK_DEFAULT));
    expect_works_and_destroy(rest, self.rank - 1, 35);
  });
}

TEST(Shrink, NamesTheRankThatDoesNotComeOnAllOthers) {
  const ScopedVariable timeout("HCCL_CONNECT_TIMEOUT", "3");
  World(4).run([](const Rank& self) {
    if (self.rank > 1) return;
    if (self.rank == 0) std::this_thread::sleep_for(1500ms);
    int excluded = 3;
    hcclComm_t rest = nullptr;
    EXPECT_TRUE(fails_with(hcclCommShrink(self.comm, &excluded, 1, &rest, nullptr, 0), hcclRemoteError,
                           {"rank 2 did not join"}));
  });
}

TEST(Shrink, LeavesTheParentUsable) {
  World(3).run([](const Rank& self) {
    int excluded = 1;
    hcclComm_t rest = nullptr;
    if (self.rank != excluded) {
      ASSERT_OK(hcclCommShrink(self.comm, &excluded, 1, &rest, nullptr, HCCL_SHRINK_DEFAULT));
      expect_works_and_destroy(rest, self.rank / 2, 2);
    }
    EXPECT_OK(checked_sum(self));
  });
}

TEST(Shrink, WithAbortEndsCallsThatWaitForTheExcluded) {
  World(3).run([](const Rank& self) {
    int excluded = 2;
    if (self.rank == excluded) return;
    hcclStream_t stream = nullptr;
    ASSERT_OK(hcclStreamCreate(&stream));
    ASSERT_OK(hcclBarrier(self.comm, stream));
    hcclComm_t rest = nullptr;
    ASSERT_OK(hcclCommShrink(self.comm, &excluded, 1, &rest, nullptr, HCCL_SHRINK_ABORT));
    EXPECT_TRUE(fails_with(hcclStreamSynchronize(stream), hcclInvalidUsage, {"revoked"}));
    EXPECT_OK(hcclStreamDestroy(stream));
    expect_works_and_destroy(rest, self.rank, 2);
  });
}

TEST(Shrink, WithAbortLeavesAChildThatHoldsNobodyUp) {
  std::latch all_have_split(4);
  World(4).run([&](const Rank& self) {
    const Rank pair = split_into_pairs(self);
    all_have_split.arrive_and_wait();
    if (self.rank < 2) {
      std::array excluded{2, 3};
      hcclComm_t rest = nullptr;
      ASSERT_OK(hcclCommShrink(self.comm, excluded.data(), 2, &rest, nullptr, HCCL_SHRINK_ABORT));
      expect_works_and_destroy(rest, self.rank, 2);
    }
    expect_works_and_destroy(pair.comm, pair.rank, 2);
  });
}

TEST(Shrink, FailsAChildOnWhichARankWaitsBehindAQueuedCollective) {
  const ScopedVariable timeout("HCCL_CONNECT_TIMEOUT", "30");
  std::latch all_have_split(4);
  World(4).run([&](const Rank& self) {
    const Rank pair = split_into_pairs(self);
    all_have_split.arrive_and_wait();
    int value = 0;
    hcclStream_t stream = nullptr;
    ASSERT_OK(hcclStreamCreate(&stream));
    if (self.rank == 0) {
      EXPECT_OK(hcclAllReduce(&value, &value, 1, hcclInt32, hcclSum, pair.comm, stream));
    } else if (self.rank == 1) {
      EXPECT_TRUE(fails_with(hcclRecv(&value, 1, hcclInt32, 0, pair.comm, nullptr), hcclRemoteError, {"shrinking"}));
    }
    if (self.rank < 2) {
      std::array excluded{2, 3};
      hcclComm_t rest = nullptr;
      ASSERT_OK(hcclCommShrink(self.comm, excluded.data(), 2, &rest, nullptr, HCCL_SHRINK_ABORT));
      expect_works_and_destroy(rest, self.rank, 2);
    }
    EXPECT_EQ(hcclStreamSynchronize(stream), self.rank == 0 ? hcclRemoteError : hcclSuccess);
    EXPECT_OK(hcclStreamDestroy(stream));
    EXPECT_OK(hcclCommAbort(pair.comm));
  });
}

// Rank 0 begins a non-blocking shrink, while rank 1 waits for it in a call on their pair.
void shrink_beside_a_call(const std::function<void(const Rank& pair, hcclComm_t rest)>& then_on_rank_0,
                          hcclResult_t expected_on_rank_1) {
  std::latch all_have_split(4);
  World(4).run([&](const Rank& self) {
    const Rank pair = split_into_pairs(self);
    all_have_split.arrive_and_wait();
    if (self.rank == 1) {
      EXPECT_EQ(hcclBarrier(pair.comm, nullptr), expected_on_rank_1);
    }
    if (self.rank < 2) {
      hcclConfig_t config = HCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      std::array excluded{2, 3};
      hcclComm_t rest = nullptr;
      ASSERT_EQ(hcclCommShrink(self.comm, excluded.data(), 2, &rest, &config, HCCL_SHRINK_ABORT), hcclInProgress);
      if (self.rank == 0) then_on_rank_0(pair, rest);
      ASSERT_OK(await_setup(rest));
      expect_works_and_destroy(rest, self.rank, 2);
    }
    EXPECT_OK(hcclCommAbort(pair.comm));
  });
}

TEST(Shrink, WithoutBlockingLeavesAChildThatItsCallerGoesOnWith) {
  shrink_beside_a_call(
      [](const Rank& pair, hcclComm_t /*rest*/) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1500));
        EXPECT_OK(hcclBarrier(pair.comm, nullptr));
      },
      hcclSuccess);
}

TEST(Shrink, WithoutBlockingFailsAChildWhileItsCallerOnlyPolls) {
  shrink_beside_a_call([](const Rank& /*pair*/, hcclComm_t rest) { EXPECT_OK(await_setup(rest)); }, hcclRemoteError);
}

TEST(Shrink, WorksInAGroupAndWithoutBlocking) {
  const World world(3);
  int excluded = 0;
  for (const int blocking : {1, 0}) {
    hcclConfig_t config = HCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    std::array<hcclComm_t, 2> rest{};
    ASSERT_OK(hcclGroupStart());
    for (const size_t rank : {1U, 2U}) {
      ASSERT_OK(hcclCommShrink(world[static_cast<int>(rank)], &excluded, 1, &rest.at(rank - 1), &config, 0));
    }
    ASSERT_EQ(hcclGroupEnd(), blocking == 1 ? hcclSuccess : hcclInProgress);
    on_threads(2, [&](int rank) {
      ASSERT_OK(await_setup(rest.at(static_cast<size_t>(rank))));
      expect_works_and_destroy(rest.at(static_cast<size_t>(rank)), rank, 2);
    });
  }
}

TEST(Shrink, RefusesBadListsAndLosesNothing) {
  World(2).run([](const Rank& self) {
    hcclComm_t rest = self.comm;
    const auto shrink = [&](int excluded, int count, int flags) {
      return hcclCommShrink(self.comm, &excluded, count, &rest, nullptr, flags);
    };
    EXPECT_TRUE(fails_with(shrink(1 - self.rank, 0, 0), hcclInvalidArgument, {"at least one"}));
    EXPECT_TRUE(fails_with(shrink(self.rank, 1, HCCL_SHRINK_ABORT), hcclInvalidArgument, {"itself"}));
    EXPECT_TRUE(fails_with(shrink(2, 1, HCCL_SHRINK_ABORT), hcclInvalidArgument, {"not one of 2"}));
    EXPECT_TRUE(fails_with(shrink(1 - self.rank, 1, 2), hcclInvalidArgument, {"shrinkFlags"}));
    EXPECT_TRUE(fails_with(hcclCommShrink(self.comm, nullptr, 1, &rest, nullptr, 0), hcclInvalidArgument, {"NULL"}));
    EXPECT_EQ(rest, nullptr);
    EXPECT_OK(checked_sum(self));
  });
}

TEST(Shrink, WithDifferentListsEndsInAnError) {
  const ScopedVariable timeout("HCCL_CONNECT_TIMEOUT", "2");
  World(4).run([](const Rank& self) {
    if (self.rank > 1) return;
    int excluded = 2 + self.rank;
    hcclComm_t rest = nullptr;
    EXPECT_TRUE(fails_with(hcclCommShrink(self.comm, &excluded, 1, &rest, nullptr, 0), hcclRemoteError,
                           {self.rank == 0 ? "did not join" : "pass the same ranks"}));
  });
}

TEST(Shrink, LeavesTheExcludedUnableToGoOnAsAJobOfTheirOwn) {
  World world(4);
  int excluded = 3;
  on_threads(3, [&](int rank) {
    hcclComm_t rest = nullptr;
    ASSERT_OK(hcclCommShrink(world[rank], &excluded, 1, &rest, nullptr, HCCL_SHRINK_ABORT));
    EXPECT_OK(hcclCommDestroy(world.take(rank)));
    expect_works_and_destroy(rest, rank, 3);
  });
  hcclComm_t next = nullptr;
  EXPECT_TRUE(fails_with(hcclCommRecover(world[3], &next, nullptr, nullptr), hcclRemoteError, {"no majority"}));
}

TEST(Shrink, EndsWhenItsParentIsAborted) {
  World world(3);
  hcclComm_t parent = world.take(0);
  const std::jthread caller([&] {
    int excluded = 2;
    hcclComm_t rest = nullptr;
    EXPECT_TRUE(fails_with(hcclCommShrink(parent, &excluded, 1, &rest, nullptr, HCCL_SHRINK_ABORT), hcclInvalidUsage,
                           {"aborted"}));
  });
  EXPECT_TRUE(fails_with(hcclBarrier(world[1], nullptr), hcclRemoteError, {"revoked"}));
  EXPECT_OK(hcclCommAbort(parent));
}

TEST(Revoke, EndsABlockedCallAndRefusesNewOnes) {
  const World world(2);
  std::jthread caller([&] { EXPECT_TRUE(fails_with(hcclBarrier(world[0], nullptr), hcclInvalidUsage, {"revoked"})); });
  std::this_thread::sleep_for(100ms);
  EXPECT_TRUE(fails_with(hcclCommRevoke(world[0], 1), hcclInvalidArgument, {"revokeFlags"}));
  EXPECT_OK(hcclCommRevoke(world[0], HCCL_REVOKE_DEFAULT));
  caller.join();
  EXPECT_OK(await_setup(world[0]));
  EXPECT_TRUE(fails_with(hcclBarrier(world[0], nullptr), hcclInvalidUsage, {"revoked"}));
  EXPECT_TRUE(fails_with(hcclCommRevoke(world[0], 0), hcclInvalidArgument, {"already"}));
  EXPECT_OK(hcclCommRevoke(nullptr, 0));
}

TEST(Revoke, DoesNotLeaveAPeerWaiting) {
  const World world(2);
  ASSERT_OK(hcclCommRevoke(world[0], 0));
  EXPECT_TRUE(fails_with(hcclBarrier(world[1], nullptr), hcclRemoteError, {"rank 0 (pid", "revoked"}));
}

TEST(Revoke, LeavesACommunicatorThatCanBeSplit) {
  World(4).run([](const Rank& self) {
    ASSERT_OK(hcclCommRevoke(self.comm, 0));
    hcclComm_t half = nullptr;
    ASSERT_OK(hcclCommSplit(self.comm, self.rank % 2, 0, &half, nullptr));
    expect_works_and_destroy(half, self.rank / 2, 2);
    EXPECT_TRUE(fails_with(hcclBarrier(self.comm, nullptr), hcclInvalidUsage, {"revoked"}));
  });
}

TEST(Grow, AdmitsNewRanksBehindTheOld) {
  const World world(3);
  for (const int maker : {0, 2}) {
    hcclUniqueId id{};
    ASSERT_OK(hcclCommGetUniqueId(world[maker], &id));
    hcclUniqueId second{};
    EXPECT_TRUE(fails_with(hcclCommGetUniqueId(world[maker], &second), hcclInvalidUsage, {"already"}));
    on_threads(5, [&](int rank) {
      hcclComm_t grown = nullptr;
      ASSERT_OK(rank < 3 ? hcclCommGrow(world[rank], 5, rank == 0 ? &id : nullptr, -1, &grown, nullptr)
                         : hcclCommGrow(nullptr, 5, &id, rank, &grown, nullptr));
      expect_works_and_destroy(grown, rank, 5);
    });
  }
}

TEST(Grow, RefusesBadArguments) {
  const World world(1);
  hcclComm_t grown = nullptr;
  EXPECT_TRUE(fails_with(hcclCommGrow(world[0], 1, nullptr, -1, &grown, nullptr), hcclInvalidArgument, {"more than"}));
  EXPECT_TRUE(fails_with(hcclCommGrow(world[0], 2, nullptr, 0, &grown, nullptr), hcclInvalidArgument, {"passes -1"}));
  EXPECT_TRUE(fails_with(hcclCommGrow(nullptr, 2, nullptr, 1, &grown, nullptr), hcclInvalidArgument, {"uniqueId"}));
}

TEST(Recover, AfterAMismatchKeepsAllRanksAndGivesTheLastGoodCall) {
  World world(3);
  on_threads(3, [&](int rank) {
    Rank self{world.take(rank), rank, 3};
    const Notices notices(self.comm);
    for (int call = 0; call < 4; ++call) ASSERT_OK(checked_sum(self));
    ASSERT_OK(hcclBarrier(self.comm, nullptr));
    uint64_t calls = 0;
    ASSERT_OK(hcclCommGetCallCount(self.comm, &calls));
    EXPECT_EQ(calls, 5U);
    EXPECT_NE(checked_sum(self, rank == 1 ? 4 : 3), hcclSuccess);
    EXPECT_THAT(recover(self, &calls), testing::ElementsAre(0, 1, 2));
    EXPECT_EQ(calls, 5U);
    EXPECT_THAT(notices.ranks_of(hcclNoticeRecovered), testing::ElementsAre(rank));
    expect_works_and_destroy(self.comm, rank, 3);
  });
}

// Ranks 2 and 3 never use a communicator that rank 0 is in.
// They have not exited, so the last rank of the child would be a second job.
TEST(Recover, OfAChildCountsTheRanksThatWentOnInItsParentsSuccessor) {
  World world(3);
  std::latch all_have_split(3);
  std::latch two_have_left(2);
  on_threads(3, [&](int rank) {
    Rank self{world.take(rank), rank, 3};
    const Rank child = split_with(self, hcclPriorityNormal);
    all_have_split.arrive_and_wait();
    recover(self);
    if (hcclComm_t alone = nullptr; rank == 2) {
      two_have_left.wait();
      EXPECT_TRUE(fails_with(hcclCommRecover(child.comm, &alone, nullptr, nullptr), hcclRemoteError, {"no majority"}));
    }
    EXPECT_OK(hcclCommDestroy(child.comm));
    if (rank != 2) two_have_left.count_down();
    EXPECT_OK(checked_sum(self));
    EXPECT_OK(hcclCommDestroy(self.comm));
  });
}

TEST(Recover, RevokesGrandchildrenOnAllRanksThoughTheChildrenAreGone) {
  World world(4);
  std::latch all_have_split(4);
  on_threads(4, [&](int rank) {
    Rank self{world.take(rank), rank, 4};
    const Rank child = split_with(self, hcclPriorityNormal);
    const Rank pair = split_into_pairs(child);
    ASSERT_OK(hcclCommDestroy(child.comm));
    all_have_split.arrive_and_wait();
    hcclResult_t result = hcclSuccess;
    while (rank != 0 && result == hcclSuccess) result = checked_sum(pair);
    if (rank != 0) {
      EXPECT_TRUE(fails_with(result, hcclRemoteError, {"revoked", "recovered by its rank"}));
    }
    recover(self);
    EXPECT_TRUE(fails_with(checked_sum(pair), hcclRemoteError, {"revoked"}));
    EXPECT_OK(hcclCommDestroy(pair.comm));
    const Rank again = split_into_pairs(self);
    expect_works_and_destroy(again.comm, again.rank, 2);
    expect_works_and_destroy(self.comm, rank, 4);
  });
}

TEST(Recover, EndsAChildsWaitForASignalAndClosesItsWindows) {
  World world(2);
  std::latch all_have_windows(2);
  on_threads(2, [&](int rank) {
    Rank self{world.take(rank), rank, 2};
    const Rank child = split_into_pairs(self);
    std::array<int, 4> memory{};
    hcclWindow_t window = nullptr;
    ASSERT_OK(hcclCommWindowRegister(child.comm, memory.data(), sizeof memory, &window, HCCL_WIN_DEFAULT));
    all_have_windows.arrive_and_wait();
    if (rank == 1) {
      EXPECT_EQ(wait_for_signals(child, 0, 1), hcclRemoteError);
    }
    recover(self);
    const int value = 7;
    EXPECT_EQ(hcclPutSignal(&value, 1, hcclInt32, 1 - rank, window, 0, 0, 0, 0, child.comm, nullptr), hcclRemoteError);
    EXPECT_OK(checked_sum(self));
    EXPECT_EQ(memory.front(), 0);
    EXPECT_OK(hcclCommDestroy(child.comm));
    EXPECT_OK(hcclCommDestroy(self.comm));
  });
}

TEST(Recover, OfAChildLeavesItsParentAndKeepsItsSuccessorUnlessThatHoldsARankUp) {
  for (const bool is_held_up : {false, true}) {
    World world(2);
    std::latch all_have_split(2);
    std::latch all_have_summed(2);
    on_threads(2, [&](int rank) {
      Rank self{world.take(rank), rank, 2};
      Rank child = split_into_pairs(self);
      all_have_split.arrive_and_wait();
      recover(child);
      EXPECT_OK(checked_sum(self));
      all_have_summed.arrive_and_wait();
      if (is_held_up && rank == 1) {
        EXPECT_TRUE(
            fails_with(checked_sum(child), hcclRemoteError, {"rank 1 waits in a call for rank 0", "recovering"}));
      }
      recover(self);
      EXPECT_EQ(checked_sum(child), is_held_up ? hcclRemoteError : hcclSuccess);
      EXPECT_OK(hcclCommDestroy(child.comm));
      expect_works_and_destroy(self.comm, rank, 2);
    });
  }
}

TEST(Recover, NamesALiveRankThatDoesNotComeAndCanBeCalledAgain) {
  const ScopedVariable timeout("HCCL_CONNECT_TIMEOUT", "3");
  World world(2);
  ASSERT_OK(hcclCommRevoke(world[0], 0));
  hcclComm_t next = nullptr;
  EXPECT_TRUE(fails_with(hcclCommRecover(world[0], &next, nullptr, nullptr), hcclRemoteError, {"waits for rank 1"}));
  EXPECT_TRUE(fails_with(hcclBarrier(world[1], nullptr), hcclRemoteError, {"rank 0 has begun recovery"}));
  on_threads(2, [&](int rank) {
    Rank self{world.take(rank), rank, 2};
    recover(self);
    expect_works_and_destroy(self.comm, rank, 2);
  });
}

}  // namespace
}  // namespace test
