// What docs/adding-a-transport.md promises. This program's list of added transports is: picky, uds, uds_failover.
#include <csignal>

#include "links.h"
#include "support/processes.h"
#include "support/trial.h"

namespace test {
namespace {

using testing::HasSubstr;

// A rank's settings. Ranks with the same letter share a host.
struct End {
  char host;
  const char* transports;
  const char* declines_at = "";
};

Processes start(const std::vector<End>& ends, const std::function<void(Processes&, const Rank&)>& body) {
  return {static_cast<int>(ends.size()), [&](Processes& job, int rank) {
            const End& end = ends[static_cast<size_t>(rank)];
            setenv("HCCL_HOSTID", std::string(1, end.host).c_str(), 1);
            setenv("HCCL_TRANSPORTS", end.transports, 1);
            if (*end.transports == '\0') unsetenv("HCCL_TRANSPORTS");
            setenv("TEST_DECLINE_AT", end.declines_at, 1);
            const Rank self = job.join();
            body(job, self);
            job.meet();
            EXPECT_OK(hcclCommDestroy(self.comm));
          }};
}

// As the counters name it.
std::string path_to(int peer, const Rank& self) {
  const char* metrics = "";
  EXPECT_OK(hcclGetMetricsText(self.comm, &metrics));
  const std::string text = metrics;
  const std::string before = "peer=\"" + std::to_string(peer) + "\",path=\"";
  if (text.find(before) == std::string::npos) return "none";
  const size_t begin = text.find(before) + before.size();
  return text.substr(begin, text.find('"', begin) - begin);
}

// On the lane of collectives, which both ends ask for, and on that of transfers, which one asks for first.
void expect_pair_takes(const std::string& path, const End& first, const End& second) {
  start({first, second}, [&](Processes&, const Rank& self) {
    int value = self.rank == 1 ? 42 : 0;
    EXPECT_OK(self.rank == 1 ? hcclSend(&value, 1, hcclInt32, 0, self.comm, nullptr)
                             : hcclRecv(&value, 1, hcclInt32, 1, self.comm, nullptr));
    EXPECT_EQ(value, 42);
    EXPECT_EQ(path_to(1 - self.rank, self), path);
    EXPECT_OK(checked_sum(self, 100000));
    EXPECT_EQ(path_to(1 - self.rank, self), path);
  }).finish();
}

TEST(AddedTransport, CarriesEveryCollectiveBesideSharedMemoryAndTcp) {
  const std::vector<End> ends{{'a', "shm,uds,tcp"}, {'a', "shm,uds,tcp"}, {'b', "shm,uds,tcp"}, {'c', "shm,tcp"}};
  start(ends, [](Processes&, const Rank& self) {
    uint64_t seed = 0;
    for (const size_t count : {1U, 1101U, 100003U}) {
      for (const Kind kind : kMovingKinds) expect_right({kind, count, hcclInt64, hcclSum, ++seed}, self);
      for (const Kind kind : kReducingKinds) expect_right({kind, count, hcclBfloat16, hcclAvg, ++seed}, self);
    }
    if (self.rank != 0) return;
    EXPECT_EQ(path_to(1, self), "shm");
    EXPECT_EQ(path_to(2, self), "uds");
    EXPECT_EQ(path_to(3, self), "tcp");
  }).finish();
}

TEST(AddedTransport, IsAllowedUnlessTheSettingLeavesItOut) {
  expect_pair_takes("picky", {'a', ""}, {'b', ""});
  expect_pair_takes("uds", {'a', ""}, {'b', "tcp,UDS,shm"});
  expect_pair_takes("uds", {'a', "uds"}, {'a', "uds"});
  expect_pair_takes("tcp", {'a', "uds,tcp"}, {'b', "picky,tcp"});
}

TEST(AddedTransport, IsAmongTheNamesThatATypoIsOffered) {
  const ScopedVariable typo("HCCL_TRANSPORTS", "usd");
  hcclComm_t comm = nullptr;
  EXPECT_TRUE(fails_with(hcclCommInitAll(&comm, 1, nullptr), hcclInvalidArgument, {"tcp", "uds"}));
}

TEST(AddedTransport, GivesWayToTheNextWhereverEitherEndDeclines) {
  for (const char* step : {"offer", "length", "accept", "address", "ready"}) {
    SCOPED_TRACE(step);
    expect_pair_takes("uds", {'a', "picky,uds,tcp", step}, {'b', "picky,uds,tcp"});
    expect_pair_takes("tcp", {'a', "picky,tcp"}, {'b', "picky,tcp", step});
    expect_pair_takes("uds", {'a', "picky,uds", "ready"}, {'b', "picky,uds", step});
    expect_pair_takes("tcp", {'a', "picky,tcp", step}, {'b', "picky,tcp", step});
  }
}

TEST(AddedTransport, FailsTheCallWithItsReasonIfNothingIsLeft) {
  const auto expect_failure = [](const End& second, const char* reason) {
    start({{'a', "picky"}, second}, [&](Processes&, const Rank& self) {
      EXPECT_TRUE(fails_with(checked_sum(self), hcclInvalidUsage, {"rules out tcp", reason}));
    }).finish();
  };
  expect_failure({'b', "picky", "accept"}, "rank 1 declined picky: told to at accept");
  expect_failure({'b', "uds"}, "no other transport in common");
}

TEST(AddedTransport, IsNamedInTheLogAndTheTrace) {
  const ScratchFolder folder;
  const ScopedVariable level("HCCL_DEBUG", "info");
  const ScopedVariable log("HCCL_DEBUG_FILE", folder.path() / "log-%p");
  const ScopedVariable trace("HCCL_TRACE_FILE", folder.path() / "trace-%r");
  expect_pair_takes("uds", {'a', "picky,uds", "offer"}, {'b', "picky,uds"});
  std::string logs;
  for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
    if (file.path().filename().string().starts_with("log")) logs += read_file(file);
  }
  EXPECT_THAT(logs, HasSubstr("rank 0 declined picky: told to at offer"));
  EXPECT_THAT(logs, HasSubstr("rank 1 reaches rank 0 over uds"));
  EXPECT_THAT(read_file(folder.path() / "trace-0"), HasSubstr(R"("protocol":"simple","path":"uds")"));
}

TEST(AddedTransport, SurvivorsNameAKilledPeer) {
  constexpr int kSumming = 0;
  const std::vector<End> ends{{'a', "uds"}, {'b', "uds"}, {'c', "uds"}};
  Processes job =
      start(ends, [](Processes& own, const Rank& self) { sum_until_rank_1_is_killed(own, self, kSumming); });
  job.await(kSumming);
  job.signal(1, SIGKILL);
  job.finish();
}

TEST(AddedTransport, ReportsALinkThatBreaksBetweenLiveRanks) {
  start({{'a', "uds,tcp"}, {'b', "uds,tcp"}}, [](Processes& job, const Rank& self) {
    EXPECT_OK(checked_sum(self));
    job.meet();
    if (self.rank == 1) shut_down_own_links();
    job.meet();
    EXPECT_TRUE(fails_with(checked_sum(self), hcclRemoteError, {"broke", "its Unix socket failed"}));
  }).finish();
}

TEST(AddedTransport, DoesNotHideADeadlockOfFullLinks) {
  start({{'a', "uds"}, {'b', "uds"}}, [](Processes&, const Rank& self) {
    const std::vector<int> values(16 << 20);  // more than a link holds
    EXPECT_TRUE(fails_with(hcclSend(values.data(), values.size(), hcclInt32, 1 - self.rank, self.comm, nullptr),
                           hcclInvalidUsage, {"deadlock"}));
  }).finish();
}

TEST(AddedTransport, DoesNotHideADeadlockOfEmptyLinks) {
  start({{'a', "uds"}, {'b', "uds"}}, [](Processes&, const Rank& self) {
    int value = 0;
    EXPECT_TRUE(
        fails_with(hcclRecv(&value, 1, hcclInt32, 1 - self.rank, self.comm, nullptr), hcclInvalidUsage, {"deadlock"}));
  }).finish();
}

}  // namespace
}  // namespace test
