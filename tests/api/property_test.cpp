// Seeded random calls against the reference. Each call's data depends on its seed, so a stale slot shows.
#include <list>
#include <thread>

#include "support/trial.h"

namespace test {
namespace {

// In runs of blocking, grouped and queued calls, with each rank choosing for itself.
void make_random_calls(const Rank& self, uint64_t seed, int calls, size_t most_count) {
  std::mt19937_64 shared(seed);
  std::mt19937_64 own(seed * 100 + static_cast<uint64_t>(self.rank));
  hcclStream_t stream = nullptr;
  ASSERT_OK(hcclStreamCreate(&stream));
  while (calls > 0 && !testing::Test::HasFailure()) {
    std::list<Trial> trials;
    for (uint64_t more = 1 + shared() % 4; more > 0; --more, --calls) {
      trials.emplace_back(Shape::random(shared, most_count), self);
    }
    const bool groups = own() % 4 == 0;
    if (own() % 64 == 0) std::this_thread::sleep_for(own() % 1000 * 1us);
    if (groups) hcclGroupStart();
    for (Trial& trial : trials) EXPECT_OK(trial.issue(own() % 8 == 0 ? stream : nullptr));
    EXPECT_OK(groups ? hcclGroupEnd() : hcclSuccess);
    EXPECT_OK(hcclStreamSynchronize(stream));
    for (const Trial& trial : trials) EXPECT_TRUE(trial.is_right());
  }
  EXPECT_OK(hcclStreamDestroy(stream));
}

TEST(Property, RandomCallsOnRandomJobs) {
  constexpr std::array kAlgorithms{"", "", "mesh", "ring", "tree", "rhd,bruck", "twoshot,pairwise"};
  for (uint64_t seed = 1; seed <= (is_full_run() ? 140U : 14U) && !HasFailure(); ++seed) {
    const ScopedVariable algorithm("HCCL_ALGO", kAlgorithms[seed % kAlgorithms.size()]);
    const ScopedVariable single_copy("HCCL_SINGLE_COPY", seed % 2 == 0 ? "on" : "off");
    World(static_cast<int>(1 + mix(seed, 0) % 8)).run([&](const Rank& self) {
      make_random_calls(self, seed, 150, 70000);
    });
  }
}

// The links' stamps start just short of wrapping.
TEST(Property, ManyShortCallsReuseEverySlot) {
  for (const int ranks : {2, 3}) {
    World(ranks).run([](const Rank& self) { make_random_calls(self, 7, is_full_run() ? 200000 : 10000, 600); });
  }
}

}  // namespace
}  // namespace test
