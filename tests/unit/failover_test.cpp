// The parts of failover that need no network.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <numeric>
#include <random>

#include "algorithms/tuning/tuner.h"
#include "platform/link/rail_weights.h"
#include "tcp/replay_buffer.h"
#include "topology/detours.h"
#include "unit/graphs.h"

namespace hccl {
namespace {

TEST(ReplayBuffer, GivesBackThePagesOfAPastBacklogAndKeepsWhatItHolds) {
  constexpr size_t kBacklog = 4 << 20;
  const std::vector<std::byte> sent(kBacklog, std::byte{7});
  tcp::ReplayBuffer replay_buffer;
  const auto copy = [&](size_t bytes) {
    replay_buffer.append_zero_copy(std::span(sent).first(bytes));
    replay_buffer.copy_up_to(replay_buffer.end());
  };
  copy(kBacklog);
  auto* const memory = const_cast<std::byte*>(replay_buffer.copies_from(0).data());
  const auto resident_pages = [&] {
    std::vector<unsigned char> pages(kBacklog / page_size());
    EXPECT_EQ(mincore(memory, kBacklog, pages.data()), 0);
    return static_cast<size_t>(std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }));
  };
  replay_buffer.forget_before(replay_buffer.end());
  copy(page_size() + 1);
  replay_buffer.trim();
  EXPECT_EQ(resident_pages(), kBacklog / page_size()) << "the backlog is recent";
  replay_buffer.trim();
  EXPECT_EQ(resident_pages(), 2U);
  EXPECT_TRUE(std::ranges::equal(replay_buffer.copies_from(kBacklog), std::span(sent).first(page_size() + 1)));
}

TEST(ReplayBuffer, GivesBackWhatWasSentThoughItsMemoryIsUsedAgain) {
  std::mt19937_64 random(3);
  const auto byte_at = [](uint64_t position) { return static_cast<std::byte>(position * 0x9e3779b97f4a7c15 >> 56); };
  tcp::ReplayBuffer replay_buffer;
  std::vector<std::byte> memory(1 << 18);
  for (size_t used = 0; replay_buffer.end() < size_t{80} << 20;) {
    const size_t bytes = std::min<size_t>(random() % (1U << random() % 17), replay_buffer.free_bytes());
    if (used + bytes + 1 > memory.size()) {
      replay_buffer.copy_up_to(replay_buffer.end());
      used = 0;
    }
    used += random() % 2;
    for (size_t index = 0; index < bytes; ++index) memory[used + index] = byte_at(replay_buffer.end() + index);
    replay_buffer.append_zero_copy(std::span(memory).subspan(std::exchange(used, used + bytes), bytes));
    if (random() % 40 == 0) {
      replay_buffer.forget_before(replay_buffer.begin() + random() % (replay_buffer.end() - replay_buffer.begin() + 1));
    }
    if (random() % 20 == 0) replay_buffer.trim();
    if (random() % 100 > 0) continue;
    replay_buffer.copy_up_to(replay_buffer.end());
    uint64_t position = replay_buffer.begin();
    ASSERT_TRUE(std::ranges::all_of(replay_buffer.copies_from(position),
                                    [&](std::byte kept) { return kept == byte_at(position++); }));
    ASSERT_EQ(position, replay_buffer.end());
  }
}

TEST(RailWeights, FallForARailThatKeepsLaggingAndComeBack) {
  using namespace std::chrono_literals;
  platform::RailWeights weights(std::array{1.0, 1.0});
  std::array<platform::RailWeights::Sample, 2> samples{};
  Time now = Clock::now();
  const auto review = [&](size_t first_waiting, size_t second_waiting) {
    samples = {
        {{samples[0].delivered + 20'000'000, first_waiting}, {samples[1].delivered + 20'000'000, second_waiting}}};
    weights.update(samples, now += 200ms);
  };
  for (int turn = 0; turn < 5; ++turn) review(1 << 20, 1 << 19);
  for (int turn = 0; turn < 4; ++turn) review(1 << 20, 0);
  for (int turn = 0; turn < 4; ++turn) review(0, 1 << 20);
  EXPECT_EQ(weights.weight(0), 1);
  EXPECT_EQ(weights.weight(1), 1);
  review(0, 1 << 20);
  review(0, 1 << 20);
  EXPECT_EQ(weights.weight(0), 1);
  EXPECT_NEAR(weights.weight(1), 0.1, 1e-6);
  for (int turn = 0; turn < 25; ++turn) review(0, 0);
  EXPECT_EQ(weights.weight(1), 1);
}

TEST(RailWeights, StayForARailThatLagsAtItsFullSpeed) {
  using namespace std::chrono_literals;
  platform::RailWeights weights(std::array{1.0, 1.0});
  Time now = Clock::now();
  for (uint64_t turn = 1; turn < 20; ++turn) {
    weights.update(
        std::array<platform::RailWeights::Sample, 2>{{{turn * 190'000'000, 1 << 20}, {turn * 190'000'000, 0}}},
        now += 200ms);
  }
  EXPECT_EQ(weights.weight(0), 1);
}

TEST(Detours, KeepTheirHostsApartAndCostMoreThanAnyOtherRoute) {
  const topology::Graph plain(test::cluster("[2*4]"));
  const std::shared_ptr<const topology::Graph> graph = topology::with_detours(plain, {{0, 2}});
  const auto place_of = [&](int rank) {
    return (std::ranges::find(graph->order(), rank) - graph->order().begin()) / 2;
  };
  EXPECT_EQ(std::abs(place_of(0) - place_of(2)), 2);
  const auto latency = [&](int from, int to) {
    topology::Graph::Route route;
    graph->find_route(from, to, route);
    double sum = 0;
    for (const topology::Graph::Edge& channel : route.edges) sum += channel.cost.latency_ns;
    return sum;
  };
  EXPECT_GT(latency(3, 1), 100 * latency(3, 4));
  EXPECT_EQ(latency(1, 4), latency(3, 4));
  EXPECT_EQ(test::outline(topology::with_detours(plain, {})->top()), test::outline(plain.top()));
}

TEST(Detours, AreAvoidedByTheTunersChoice) {
  const std::shared_ptr<const topology::Graph> graph =
      topology::with_detours(topology::Graph(test::cluster("[2*4]")), {{0, 2}});
  const algo::Tuner tuner({8, 1, 512 << 10, graph}, algo::AlgoFilter(), false);
  for (const Collective collective :
       {Collective::kAllReduce, Collective::kAllGather, Collective::kReduceScatter, Collective::kBroadcast}) {
    for (const size_t count : {size_t{2}, size_t{1} << 14, size_t{1} << 24}) {
      const algo::Algorithm& algorithm =
          *tuner.choose({collective, DataType::kFloat32, count}, ReduceOp::kSum).algorithm;
      const std::vector<algo::Schedule> schedules = test::schedules_of(algorithm, collective, *graph);
      for (size_t rank = 0; rank < 4; ++rank) {
        for (const algo::Step& step : schedules[rank].steps) {
          const auto is_across = [&](int peer) { return peer < 4 && (peer < 2) != (rank < 2); };
          EXPECT_TRUE(std::ranges::none_of(step.to, is_across)) << algorithm.name << " for " << count;
        }
      }
    }
  }
}

}  // namespace
}  // namespace hccl
