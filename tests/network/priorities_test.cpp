// Communicators that share a slow link.
#include <fmt/core.h>

#include "network/cluster.h"

namespace test {
namespace {

constexpr size_t kBulkCount = 4 << 20;

// How much of the first AllReduce has been sent when the second, which is as long and starts later, has ended.
double share_of_the_earlier(const Rank& earlier, const Rank& later, bool is_critical) {
  std::array data{std::vector(kBulkCount, 1), std::vector(kBulkCount, 1)};
  std::array<hcclStream_t, 2> streams{};
  for (const Rank& rank : {earlier, later}) EXPECT_OK(checked_sum(rank, 100000));
  const uint64_t before = counters_of(earlier.comm).bytesSent;
  for (size_t index = 0; index < 2; ++index) EXPECT_OK(hcclStreamCreate(&streams[index]));
  for (size_t index = 0; index < 2; ++index) {
    hcclGroupStart();
    EXPECT_OK(index == 1 && is_critical ? hcclGroupSetCritical() : hcclSuccess);
    EXPECT_OK(hcclAllReduce(data[index].data(), data[index].data(), kBulkCount, hcclInt32, hcclSum,
                            (index == 0 ? earlier : later).comm, streams[index]));
    EXPECT_OK(hcclGroupEnd());
  }
  EXPECT_OK(hcclStreamDestroy(streams[1]));
  const uint64_t sent = counters_of(earlier.comm).bytesSent - before;
  EXPECT_OK(hcclStreamDestroy(streams[0]));
  for (const std::vector<int>& sums : data) EXPECT_EQ(std::ranges::count(sums, 2), kBulkCount);
  return static_cast<double>(sent) / (kBulkCount * sizeof(int));
}

TEST(SharedLink, GoesToHighPriorityAndCriticalWorkFirst) {
  Cluster::with(2, [](Cluster& cluster) {
    cluster.plug_all();
    for (const int host : {0, 1}) {
      Cluster::run_on(host, "tc qdisc add dev eth0 root tbf rate 200mbit burst 32kb latency 50ms");
    }
    cluster.run_job(2, [](const Rank& self) {
      const Rank equal = split_with(self, hcclPriorityNormal);
      const Rank high = split_with(self, hcclPriorityHigh);
      const double beside_high = share_of_the_earlier(self, high, false);
      EXPECT_GT(beside_high, 0.15) << "its weight gives it a quarter";
      EXPECT_LT(beside_high, 0.55);
      EXPECT_LT(share_of_the_earlier(self, equal, true), 0.3);
      for (hcclComm_t comm : {equal.comm, high.comm}) EXPECT_OK(hcclCommDestroy(comm));
    });
  });
}

TEST(SharedLink, PacketsCarryTheirPrioritysDscp) {
  Cluster::with(2, [](Cluster& cluster) {
    cluster.plug_all();
    for (const auto& [priority, dscp] : {std::pair("low", 10), {"normal", 0}, {"high", 36}}) {
      const ScopedVariable setting("HCCL_PRIORITY", priority);
      for (const int host : {0, 1}) {
        Cluster::drop_on(host, "");
        Cluster::drop_on(host, fmt::format("ip dscp {}", dscp), "counter");
      }
      cluster.run_job(2, [](const Rank& self) { EXPECT_OK(checked_sum(self, kBulkCount / 4)); });
      for (const int host : {0, 1}) Cluster::run_on(host, R"(nft list ruleset | grep -qE "bytes [0-9]{7}")");
    }
  });
}

}  // namespace
}  // namespace test
