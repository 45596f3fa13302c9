// Traces and counters across hosts.
#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>

#include <fstream>

#include "network/cluster.h"
#include "support/trace.h"

namespace test {
namespace {

bool shift_clock(int seconds) {
  constexpr int kNewTime = 0x80;  // CLONE_NEWTIME
  return unshare(kNewTime) == 0 &&
         (std::ofstream("/proc/self/timens_offsets") << "1 " << seconds << " 0" << std::endl) &&
         setns(open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC), kNewTime) == 0;
}

// Ten ranks make the tree of clocks two levels deep.
TEST(TracedHosts, HaveTheirClocksAligned) {
  Cluster::with(2, [](Cluster& cluster) {
    constexpr int kRanks = 10;
    if (!child_can([] { return shift_clock(1); })) {
      fmt::print("SKIPPED: this kernel has no time namespaces\n");
      return;
    }
    cluster.plug_all();
    const ScopedVariable trace("HCCL_TRACE_FILE", "/run/trace-%r");
    cluster
        .start(kRanks,
               [](Processes& job, int rank) {
                 ASSERT_TRUE(shift_clock(1000 * (rank + 1)));
                 const Rank self = job.join();
                 EXPECT_OK(hcclBarrier(self.comm, nullptr));
                 std::exit(testing::Test::HasFailure() ? 1 : 0);  // with no destroy
               })
        ->finish();

    const nlohmann::json first = events_in("/run/trace-0", "call").at(0);
    for (int rank = 1; rank < kRanks; ++rank) {
      const std::string path = fmt::format("/run/trace-{}", rank);
      EXPECT_EQ(events_in(path, "hccl_comm").at(0)["args"]["aligned"], true);
      EXPECT_NEAR(events_in(path, "call").at(0)["ts"].get<double>(), first["ts"].get<double>(), 10e6)
          << "rank " << rank;
    }
  });
}

TEST(TracedHosts, CountRetransmissions) {
  Cluster::with(2, [](Cluster& cluster) {
    cluster.plug_all();
    Cluster::drop_on(1, "ip length gt 1000 numgen inc mod 20 0");
    cluster.run_job(2, [](const Rank& self) {
      EXPECT_OK(checked_sum(self, 1 << 20));
      EXPECT_OK(hcclBarrier(self.comm, nullptr));
      EXPECT_TRUE(self.rank == 1 || counters_of(self.comm, 1).retries > 0);
      EXPECT_EQ(counters_of(self.comm).errors, 0U);
    });
  });
}

}  // namespace
}  // namespace test
