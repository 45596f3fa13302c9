#include "algorithms/verifier.h"

#include "support/environment.h"

namespace hccl {
namespace {

using testing::HasSubstr;
using testing::Optional;

class EveryAlgorithm : public testing::TestWithParam<size_t> {};

TEST_P(EveryAlgorithm, IsProvedRight) {
  const Algorithm& algorithm = *algorithms()[GetParam()];
  std::vector<int> rank_counts(33);
  std::iota(rank_counts.begin(), rank_counts.end(), 1);
  rank_counts.insert(rank_counts.end(), {48, 64});
  if (test::is_full_run()) rank_counts.insert(rank_counts.end(), {100, 128, 129});
  for (const Recipe& recipe : algorithm.recipes) {
    for (const int ranks : rank_counts) {
      for (int root = 0; root < (info(recipe.collective).has_root ? ranks : 1); ++root) {
        if (ranks > 8 && root != 0 && root != ranks - 2) continue;
        ASSERT_EQ(verify(algorithm, recipe.collective, ranks, root), std::nullopt)
            << info(recipe.collective).name << " on " << ranks << " ranks from root " << root;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Verifier, EveryAlgorithm, testing::Range<size_t>(0, algorithms().size()),
                         [](const auto& index) { return std::string(algorithms()[index.param]->name); });

// The verdict on four ranks' schedules after `damage`.
Flaw flaw_after(const Algorithm& algorithm, Collective collective,
                const std::function<void(std::vector<Schedule>&)>& damage) {
  constexpr int kRanks = 4;
  std::vector<Schedule> schedules;
  for (int rank = 0; rank < kRanks; ++rank) schedules.push_back(make_schedule(algorithm, collective, Graph(Graph::one_host(kRanks)), rank, 0));
  damage(schedules);
  return verify(schedules, collective, 0, algorithm.recipe_for(collective)->traffic_bound(kRanks));
}

TEST(Verifier, RejectsALostContribution) {
  EXPECT_THAT(flaw_after(kRing, Collective::kReduce, [](auto& s) { s[0].steps[0].parts[0].read = Buffer::kNone; }),
              Optional(HasSubstr("rank 0 step 0 finishes a sum that lacks ranks")));
}

TEST(Verifier, RejectsAContributionAddedTwice) {
  using enum Buffer;
  const std::vector<Schedule> schedules{{.steps = {{.parts = {{0, kInput}}, .to = {1}},
                                                   {.from = {{1, Form::kPartial}}, .parts = {{0, kInput, kOutput}}}}},
                                        {.steps = {{.from = {{0, Form::kInput}}, .parts = {{0, kInput}}, .to = {0}}}}};
  EXPECT_THAT(verify(schedules, Collective::kReduce, 0, 1), Optional(HasSubstr("rank 0 step 1 adds rank 0 twice")));
}

TEST(Verifier, RejectsAMisplacedPiece) {
  EXPECT_THAT(flaw_after(kPairwise, Collective::kAllToAll, [](auto& s) { s[0].steps[1].parts[0].piece = 2; }),
              Optional(HasSubstr("rank 1 ends with piece 0 missing, wrong")));
}

TEST(Verifier, RejectsAnUnwrittenOutput) {
  EXPECT_THAT(flaw_after(kRing, Collective::kBroadcast, [](auto& s) { s[1].steps[0].parts[0].write = Buffer::kNone; }),
              Optional(HasSubstr("rank 1 ends with piece 0 missing")));
}

TEST(Verifier, RejectsAWriteOutsideTheOutput) {
  EXPECT_THAT(
      flaw_after(kRing, Collective::kReduceScatter, [](auto& s) { s[2].steps[0].parts[0].write = Buffer::kInput; }),
      Optional(HasSubstr("rank 2 step 0 writes the input")));
  EXPECT_THAT(
      flaw_after(kMeshOneShot, Collective::kGather, [](auto& s) { s[2].steps[0].parts[0].write = Buffer::kOutput; }),
      Optional(HasSubstr("rank 2 step 0 writes outside the output")));
}

TEST(Verifier, RejectsReceivingBeforeSending) {
  const auto receive_first = [](auto& schedules) {
    for (Schedule& schedule : schedules) std::swap(schedule.steps[0], schedule.steps[1]);
  };
  EXPECT_THAT(flaw_after(kRing, Collective::kAllGather, receive_first), Optional(HasSubstr("waits for ever")));
}

TEST(Verifier, RejectsWhatNeedsMoreSlotsThanALinkHas) {
  const auto lag_by = [](int lag) {
    return [lag](auto& schedules) {
      for (Schedule& schedule : schedules) schedule.steps[1].lag = lag;
    };
  };
  EXPECT_EQ(flaw_after(kMeshOneShot, Collective::kAllReduce, lag_by(kLinkSlots - 1)), std::nullopt);
  EXPECT_THAT(flaw_after(kMeshOneShot, Collective::kAllReduce, lag_by(kLinkSlots)),
              Optional(HasSubstr("waits for ever")));
}

TEST(Verifier, RejectsLagsThatReorderALink) {
  EXPECT_THAT(flaw_after(kMeshTwoShot, Collective::kAllReduce, [](auto& s) { s[1].steps.back().lag = 1; }),
              Optional(HasSubstr("expects other data")));
}

TEST(Verifier, RejectsAWrongForm) {
  EXPECT_THAT(flaw_after(kRing, Collective::kAllReduce, [](auto& s) { s[3].steps[1].from[0].form = Form::kPartial; }),
              Optional(HasSubstr("rank 3 step 1 expects another form than rank 2 sends")));
}

TEST(Verifier, RejectsWhatOnlyWorksOutOfPlace) {
  EXPECT_THAT(flaw_after(kPairwise, Collective::kAllToAll, [](auto& s) { std::swap(s[0].steps[1], s[0].steps[2]); }),
              Optional(HasSubstr("in place")));
}

TEST(Verifier, RejectsRightAnswersWithTooMuchTraffic) {
  std::vector<Schedule> schedules;
  for (int rank = 0; rank < 4; ++rank) {
    schedules.push_back(make_schedule(kMeshOneShot, Collective::kAllReduce, Graph(Graph::one_host(4)), rank, 0));
  }
  EXPECT_THAT(verify(schedules, Collective::kAllReduce, 0, others_shares_twice(4)),
              Optional(HasSubstr("sends 3.000 buffers")));
}

TEST(Verifier, RejectsRanksThatSumInDifferentOrders) {
  const auto add_rank_one_last = [](auto& s) {
    s[0].steps[1].parts[0] = {0, Buffer::kInput, Buffer::kScratch};
    s[0].steps[1].from = {{2, Form::kInput}, {3, Form::kInput}};
    s[0].add({.from = {{1, Form::kInput}}, .parts = {{0, Buffer::kScratch, Buffer::kOutput}}, .lag = 1});
  };
  EXPECT_THAT(flaw_after(kMeshOneShot, Collective::kAllReduce, add_rank_one_last),
              Optional(HasSubstr("another order")));
}

}  // namespace
}  // namespace hccl
