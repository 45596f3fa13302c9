// Real ranks and real calls, but with made-up times, so that the outcome does not depend on the machine.
#include <bit>
#include <cmath>
#include <fstream>

#include "comm/communicator_table.h"
#include "engine/exec/online_tuner.h"
#include "support/trial.h"

namespace hccl {
namespace {

using test::Rank;
using testing::Each;

constexpr int kTunedRanks = 3;
constexpr size_t kCount = 96 << 10;
constexpr int kCallsToSettle = 600;
const algo::Choice kBest{&algo::kMeshTwoShot, 32 << 10, 2};

engine::CommState& comm_state_of(hcclComm_t comm) { return comm::CommLock(comm)->comm_state(); }

// It says `choice` for every float32 AllReduce of a job like this one.
std::string write_table(const test::ScratchFolder& folder, const algo::Choice& choice) {
  const test::World world(kTunedRanks);
  algo::TuningTable table;
  table.add({Collective::kAllReduce, DataType::kFloat32, 0, SIZE_MAX, choice});
  std::ofstream(folder.path() / "table.yaml") << table.text(comm_state_of(world[0]).resources().tuner.job_info());
  return folder.path() / "table.yaml";
}

class OnlineTuning : public testing::Test {
 protected:
  // Only the last rank is slowed by a bad choice, so the others must learn of it from that one.
  void inject_times(const test::World& world) {
    for (int rank = 0; rank < kTunedRanks; ++rank) {
      comm_state_of(world[rank]).online_tuner()->measure = [this, rank](const algo::Choice& choice, Duration /*took*/) {
        trials.at(static_cast<size_t>(rank)).push_back(choice);
        const int steps = std::abs(std::countr_zero(choice.slice_bytes) - std::countr_zero(kBest.slice_bytes)) +
                          std::abs(choice.depth - kBest.depth) + (choice.algorithm == kBest.algorithm ? 0 : 4);
        return rank == kTunedRanks - 1 ? std::pow(1.5, steps) : 0.5;
      };
    }
  }

  static algo::OnlineSearch& study_of(hcclComm_t comm) {
    return comm_state_of(comm).online_tuner()->search_for(
        {Collective::kAllReduce, DataType::kInt32, {}, false, 0, kCount});
  }

  void expect_settled_on(const test::World& world, const algo::Choice& best) {
    EXPECT_THAT(trials, Each(trials.front()));
    for (int rank = 0; rank < kTunedRanks; ++rank) {
      EXPECT_EQ(algo::describe(study_of(world[rank]).best()), algo::describe(best));
      EXPECT_GT(study_of(world[rank]).paused_until(), kCallsToSettle);
      EXPECT_EQ(study_of(world[rank]).paused_until(), study_of(world[0]).paused_until());
    }
  }

  test::ScratchFolder folder;
  test::ScopedVariable wrong_table{"HCCL_TUNING_FILE", write_table(folder, {&algo::kBinomialTree, 4 << 10, 0})};
  test::ScopedVariable online{"HCCL_TUNE", "online"};
  std::array<std::vector<algo::Choice>, kTunedRanks> trials;
};

TEST_F(OnlineTuning, CorrectsAWrongTableOnAllRanksAtOnce) {
  const test::World world(kTunedRanks);
  inject_times(world);
  EXPECT_EQ(algo::describe(study_of(world[0]).best()), "binomial, slice 4K, depth 0");
  world.run([](const Rank& self) {
    for (int call = 0; call < kCallsToSettle; ++call) ASSERT_OK(test::checked_sum(self, kCount));
  });
  expect_settled_on(world, kBest);
  EXPECT_LT(trials.front().size(), kCallsToSettle);
}

TEST_F(OnlineTuning, WorksInGroupsOnStreamsFromOneThread) {
  const test::World world(kTunedRanks);
  inject_times(world);
  hcclStream_t stream = nullptr;
  ASSERT_OK(hcclStreamCreate(&stream));
  for (int group = 0; group < kCallsToSettle / 2; ++group) {
    std::vector<std::vector<int>> buffers(2 * kTunedRanks, std::vector<int>(kCount, group));
    ASSERT_OK(hcclGroupStart());
    for (int index = 0; std::vector<int> & buffer : buffers) {
      ASSERT_OK(hcclAllReduce(buffer.data(), buffer.data(), kCount, hcclInt32, hcclSum, world[index++ % kTunedRanks],
                              group % 2 == 0 ? stream : nullptr));
    }
    ASSERT_OK(hcclGroupEnd());
    ASSERT_OK(hcclStreamSynchronize(stream));
    for (const std::vector<int>& buffer : buffers) ASSERT_EQ(std::ranges::count(buffer, kTunedRanks * group), kCount);
  }
  EXPECT_OK(hcclStreamDestroy(stream));
  expect_settled_on(world, kBest);
}

TEST_F(OnlineTuning, StaysWithinAForcedAlgorithm) {
  const test::ScopedVariable forced("HCCL_ALGO", "rhd");
  const test::World world(kTunedRanks);
  inject_times(world);
  world.run([](const Rank& self) {
    for (int call = 0; call < kCallsToSettle / 2; ++call) ASSERT_OK(test::checked_sum(self, kCount));
  });
  expect_settled_on(world, {&algo::kHalvingDoubling, kBest.slice_bytes});
  EXPECT_THAT(trials.front(), Each(testing::Field(&algo::Choice::algorithm, &algo::kHalvingDoubling)));
}

TEST_F(OnlineTuning, SearchesAgainAfterItsPause) {
  const test::ScopedVariable forced("HCCL_ALGO", "oneshot,twoshot");
  const test::World world(kTunedRanks);
  // Two candidates, of which one is routed: 2 rounds of 34 calls, then a pause that is 32 times as long.
  constexpr int kSearch = 68;
  for (int rank = 0; rank < kTunedRanks; ++rank) {
    engine::CommState& comm_state = comm_state_of(world[rank]);
    const algo::Choice first =
        comm_state.resources().tuner.choose({Collective::kAllReduce, DataType::kBfloat16, 1}, {});
    comm_state.online_tuner()->measure = [this, rank, first](const algo::Choice& choice, Duration /*took*/) {
      trials.at(static_cast<size_t>(rank)).push_back(choice);
      return choice == first ? 1 : 2;
    };
  }
  world.run([&](const Rank& self) {
    uint16_t zero = 0;
    for (int call = 0; call < 33 * kSearch + 1; ++call) {
      ASSERT_OK(hcclAllReduce(&zero, &zero, 1, hcclBfloat16, hcclSum, self.comm, nullptr));
    }
  });
  EXPECT_THAT(trials, Each(testing::SizeIs(kSearch + 1)));
}

// The times are real here, so only the results are checked.
TEST_F(OnlineTuning, GivesRightResultsOfEveryKindWhateverItTries) {
  test::World(kTunedRanks).run([](const Rank& self) {
    for (int kind = 0; kind <= static_cast<int>(test::Kind::kShift); ++kind) {
      for (int call = 0; call < (test::is_full_run() ? 600 : 100); ++call) {
        test::expect_right({static_cast<test::Kind>(kind), test::is_full_run() ? 20011U : 2503U, hcclInt64}, self);
      }
    }
  });
}

size_t broadcasts_in_first_round(const test::World& world) {
  constexpr size_t kCallsInTurn = 17;
  const algo::Tuner& tuner = comm_state_of(world[0]).resources().tuner;
  return kCallsInTurn * tuner.search_space({Collective::kBroadcast, DataType::kInt8, 1}, {}).size();
}

TEST_F(OnlineTuning, ReportsAPeerThatFailsBeforeTheAgreement) {
  test::World world(kTunedRanks);
  // The last rank fails between its part in a call and the agreement, which the others are left to wait in.
  const size_t round = broadcasts_in_first_round(world);
  comm_state_of(world[kTunedRanks - 1]).online_tuner()->measure = [&, calls = size_t{0}](const algo::Choice&,
                                                                                         Duration) mutable {
    if (++calls == round) throw Error(hcclSystemError, "made-up fault");
    return 1.0;
  };
  world.run([&](const Rank& self) {
    char byte = 0;
    for (size_t call = 1; call < round; ++call) hcclBcast(&byte, 1, hcclInt8, 0, self.comm, nullptr);
    EXPECT_NE(hcclBcast(&byte, 1, hcclInt8, 0, self.comm, nullptr), hcclSuccess);
    EXPECT_THAT(hcclGetLastError(nullptr), testing::HasSubstr("made-up fault"));
  });
  for (int rank = 0; rank < kTunedRanks; ++rank) hcclCommAbort(world.take(rank));
}

// The root of a Broadcast only sends, so it is the agreement that meets the others' different call.
TEST_F(OnlineTuning, ReportsAMismatchInTheCallThatEndsARound) {
  test::World world(kTunedRanks);
  const size_t round = broadcasts_in_first_round(world);
  world.run([&](const Rank& self) {
    char byte = 0;
    for (size_t call = 1; call < round; ++call) hcclBcast(&byte, 1, hcclInt8, 0, self.comm, nullptr);
    EXPECT_NE(self.rank == 0 ? hcclBcast(&byte, 1, hcclInt8, 0, self.comm, nullptr) : test::checked_sum(self),
              hcclSuccess);
    EXPECT_THAT(hcclGetLastError(nullptr), testing::HasSubstr("mismatched calls"));
  });
  for (int rank = 0; rank < kTunedRanks; ++rank) hcclCommAbort(world.take(rank));
}

TEST(TuningFile, EveryDepthAndSliceGivesRightResults) {
  const test::World world(kTunedRanks);
  world.run([](const Rank& self) {
    engine::CommState& comm_state = comm_state_of(self.comm);
    for (const algo::Algorithm* algorithm : algo::AlgoFilter().allowed(Collective::kAllReduce)) {
      for (int depth = 0; depth <= algo::Choice::kMaxDepth; ++depth) {
        for (const size_t slice : {size_t{4} << 10, SIZE_MAX}) {
          constexpr size_t kLongCount = 1'000'003;
          comm_state.plan_cache().pin({Collective::kAllReduce, DataType::kInt32, {}, false, 0, kLongCount},
                                      algo::fit({algorithm, slice, depth}, comm_state.resources().tuner.job_info()));
          ASSERT_OK(test::checked_sum(self, kLongCount));
        }
      }
    }
  });
}

TEST(TuningFile, IsRefusedByAnotherJobButIgnoredByASplit) {
  const test::ScratchFolder folder;
  const test::ScopedVariable table("HCCL_TUNING_FILE", write_table(folder, {&algo::kDoubleTree, 4 << 10}));
  std::array<hcclComm_t, 2> comms{};
  EXPECT_TRUE(test::fails_with(hcclCommInitAll(comms.data(), 2, nullptr), hcclInvalidUsage,
                               {"topology.ranks", R"(made for "3", but this job has "2")", "hccl tune"}));

  test::World(kTunedRanks).run([](const Rank& self) {
    for (const bool is_whole : {true, false}) {
      hcclComm_t part = nullptr;
      ASSERT_OK(hcclCommSplit(self.comm, is_whole ? 0 : self.rank / 2, -self.rank, &part, nullptr));
      const algo::Choice choice =
          comm_state_of(part).resources().tuner.choose({Collective::kAllReduce, DataType::kFloat32, 8}, {});
      EXPECT_EQ(choice.slice_bytes == 4 << 10, is_whole);
      EXPECT_OK(hcclCommDestroy(part));
    }
  });
}

}  // namespace
}  // namespace hccl
