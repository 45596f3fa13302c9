// The algorithms on hosts that differ only in HCCL_HOSTID: shared memory inside each, and loopback TCP between them.
#include <cmath>
#include <string>
#include <vector>

#include "support/add_trial.h"
#include "support/processes.h"
#include "support/trial.h"

namespace test {
namespace {

// `hosts` has a letter for the host of each rank.
void on_hosts(std::string_view hosts, const std::function<void(const Rank&)>& body) {
  const ScopedVariable loopback("HCCL_SOCKET_IFNAME", "lo");
  Processes(static_cast<int>(hosts.size()), [&](Processes& job, int rank) {
    const ScopedVariable host("HCCL_HOSTID", std::string(1, hosts[static_cast<size_t>(rank)]));
    const Rank self = job.join();
    body(self);
    EXPECT_OK(hcclCommDestroy(self.comm));
  }).finish();
}

void try_every_collective(const Rank& self, size_t count, uint64_t seed) {
  for (const Kind kind : kMovingKinds) expect_right({kind, count, hcclInt64, hcclSum, ++seed}, self);
  for (const Kind kind : kReducingKinds) {
    const size_t length = kind <= Kind::kReduce ? count * 9 : count;
    expect_right({kind, length, hcclInt64, hcclSum, ++seed}, self);
    expect_right({kind, length, hcclBfloat16, seed % 2 == 0 ? kPreMulSum : hcclAvg, seed}, self);
  }
}

class AcrossHosts : public testing::TestWithParam<const char*> {
  ScopedVariable algorithm_{"HCCL_ALGO", GetParam()};
  ScopedVariable short_slices_{"NCCL_BUFFSIZE", "65536"};
};

TEST_P(AcrossHosts, MatchesTheReference) {
  for (const std::string_view hosts : {"abcdabcd", "abacaca"}) {
    on_hosts(hosts, [](const Rank& self) {
      for (const size_t count : {0U, 1U, 1101U}) try_every_collective(self, count, count);
    });
  }
}

TEST_P(AcrossHosts, AddsWithEitherWidthOfPartialSums) {
  for (const char* width : {"fp32", "narrow"}) {
    const ScopedVariable partial_sums("HCCL_PARTIAL_SUMS", width);
    on_hosts("abaab", [](const Rank& self) { expect_adds_right(self, {hcclFloat16}, {9001}); });
  }
}

INSTANTIATE_TEST_SUITE_P(Hosts, AcrossHosts,
                         testing::Values("tiered", "leaders", "ring", "binomial", "doubletree", "rhd", "circulant",
                                         "mesh"),
                         [](const auto& name) { return name.param; });

// Ten hosts are cut into two groups, which makes three levels.
TEST(Hosts, RunTheHierarchicalAlgorithmsOnThreeLevels) {
  const ScopedVariable short_slices("NCCL_BUFFSIZE", "65536");
  for (const char* algorithm : {"tiered", "leaders"}) {
    const ScopedVariable forced("HCCL_ALGO", algorithm);
    on_hosts("abcdefghijaahb", [](const Rank& self) {
      for (const size_t count : {3U, 403U}) try_every_collective(self, count, count);
    });
  }
}

TEST(Hosts, RunRandomCallsAsTheTunerChooses) {
  on_hosts("abcabca", [](const Rank& self) {
    std::mt19937_64 random(1);
    for (int call = 0; call < (is_full_run() ? 1000 : 60); ++call) expect_right(Shape::random(random, 100000), self);
  });
}

// With these inputs, each order of adding gives other bits.
TEST(Hosts, GiveEveryRankTheSameBits) {
  for (const char* algorithm : {"tiered", "leaders"}) {
    const ScopedVariable forced("HCCL_ALGO", algorithm);
    on_hosts("abacacab", [](const Rank& self) {
      constexpr size_t kCount = 1000;
      std::mt19937 random(static_cast<unsigned>(self.rank));
      std::vector<float> sums(kCount);
      for (float& value : sums) {
        value = std::ldexp(static_cast<float>(random() % 2001) - 1000, static_cast<int>(random() % 30));
      }
      ASSERT_OK(hcclAllReduce(sums.data(), sums.data(), kCount, hcclFloat32, hcclSum, self.comm, nullptr));
      std::vector<float> first(kCount);
      ASSERT_OK(hcclBroadcast(sums.data(), first.data(), kCount, hcclFloat32, 0, self.comm, nullptr));
      EXPECT_EQ(sums, first);
    });
  }
}

// In bfloat16, 256 + 1 is 256: a sum that was rounded on a host or on the way would lose some of the ones.
TEST(Hosts, RoundANarrowSumOnce) {
  for (const char* algorithm : {"tiered", "leaders"}) {
    const ScopedVariable forced("HCCL_ALGO", algorithm);
    on_hosts("aabcc", [](const Rank& self) {
      const Type& type = type_of(hcclBfloat16);
      std::vector values(1000, static_cast<uint16_t>(type.encode(self.rank == 0 ? 256 : 1)));
      ASSERT_OK(hcclAllReduce(values.data(), values.data(), values.size(), hcclBfloat16, hcclSum, self.comm, nullptr));
      EXPECT_THAT(values, testing::Each(type.encode(260)));
    });
  }
}

}  // namespace
}  // namespace test
