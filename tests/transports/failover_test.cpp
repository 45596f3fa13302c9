// Failover for an added transport, whose sockets break while calls are running.
#include <csignal>
#include <thread>

#include "links.h"
#include "support/notices.h"
#include "support/processes.h"
#include "support/trial.h"

namespace test {
namespace {

class AddedFailover : public testing::Test {
 protected:
  static constexpr int kRunning = 0;

  Rank join(Processes& job, int rank) const {
    setenv("HCCL_HOSTID", std::to_string(rank).c_str(), 1);
    setenv("HCCL_DEBUG_FILE", log_file(rank).c_str(), 1);
    return job.join();
  }

  // How often a rank has moved a lane there.
  size_t resumptions(int rank, const std::string& over) const {
    return occurrences(read_file(log_file(rank)), "goes on to rank " + std::to_string(1 - rank) + " over " + over);
  }

  // Two ranks check every value of their calls, on one lane. Meanwhile `breaker` breaks its sockets, each time that
  // they are back.
  void run_calls_through_breaks(int breaker, size_t breaks) const {
    Processes(2, [&](Processes& job, int rank) {
      const Rank self = join(job, rank);
      const Notices notices(self.comm);
      ASSERT_OK(checked_sum(self));
      const auto restorations = [&] { return notices.ranks_of(hcclNoticeLinkRestored).count(1 - rank); };
      const std::jthread saboteur([&] {
        for (size_t done = 0; rank == breaker && done < breaks; ++done) {
          std::this_thread::sleep_for(50ms);
          shut_down_own_links();
          ASSERT_TRUE(eventually([&] { return restorations() > done; }));
        }
      });
      std::mt19937_64 random(5);
      for (int is_done = 0; is_done == 0 && !HasFailure();) {
        is_done = restorations() == breaks ? 1 : 0;
        EXPECT_OK(checked_sum(self, 1000000));
        for (const Kind kind : kReducingKinds) {
          expect_right({kind, random() % 20000, hcclInt64, hcclSum, random()}, self);
        }
        EXPECT_OK(hcclAllReduce(&is_done, &is_done, 1, hcclInt32, hcclMin, self.comm, nullptr));
      }
      EXPECT_EQ(notices.ranks_of(hcclNoticeLinkDown).count(1 - rank), breaks);
      job.meet();
      EXPECT_OK(hcclCommDestroy(self.comm));
    }).finish();
  }

 private:
  std::filesystem::path log_file(int rank) const { return logs_.path() / std::to_string(rank); }

  ScratchFolder logs_;
  ScopedVariable transports_{"HCCL_TRANSPORTS", "uds_failover,tcp"};
  ScopedVariable log_level_{"HCCL_DEBUG", "INFO"};
};

TEST_F(AddedFailover, FallsBackToTcpAndFailsBack) {
  run_calls_through_breaks(1, 2);
  for (const int rank : {0, 1}) {
    EXPECT_EQ(resumptions(rank, "tcp"), 2U);
    EXPECT_EQ(resumptions(rank, "uds_failover"), 2U);
  }
}

TEST_F(AddedFailover, ReconnectsIfTcpIsRuledOut) {
  const ScopedVariable transports("HCCL_TRANSPORTS", "uds_failover");
  run_calls_through_breaks(0, 5);
  for (const int rank : {0, 1}) {
    EXPECT_EQ(resumptions(rank, "tcp"), 0U);
    EXPECT_EQ(resumptions(rank, "uds_failover"), 5U);
  }
}

TEST_F(AddedFailover, ASurvivorNamesAKilledPeer) {
  Processes job(2, [&](Processes& own, int rank) {
    const Rank self = join(own, rank);
    sum_until_rank_1_is_killed(own, self, kRunning);
  });
  job.await(kRunning);
  job.signal(1, SIGKILL);
  job.finish();
}

TEST_F(AddedFailover, AQueuedSendFailsAfterAReceiveHasSeenItsPeerDie) {
  Processes job(2, [&](Processes& own, int rank) {
    const Rank self = join(own, rank);
    ASSERT_OK(hcclCommSetPeerIsolation(self.comm, 1));
    std::vector<char> bytes(512 << 10);  // more than the socket takes, and less than the outlet's ring
    ASSERT_OK(rank == 0 ? hcclSendTagged(bytes.data(), 1, hcclInt8, 1, 0, self.comm, nullptr)
                        : hcclRecvTagged(bytes.data(), 1, hcclInt8, 0, 0, nullptr, self.comm, nullptr));
    own.meet();
    if (rank == 1) std::this_thread::sleep_for(60s);
    std::array<hcclStream_t, 2> streams{};
    for (hcclStream_t& stream : streams) ASSERT_OK(hcclStreamCreate(&stream));
    char reply = 0;
    EXPECT_OK(hcclRecvTagged(&reply, 1, hcclInt8, 1, 1, nullptr, self.comm, streams[0]));
    EXPECT_OK(hcclSendTagged(bytes.data(), bytes.size(), hcclInt8, 1, 2, self.comm, streams[1]));
    EXPECT_EQ(hcclStreamWait(streams[1], 0.2), hcclInProgress);
    own.announce(kRunning);
    for (hcclStream_t stream : streams) EXPECT_EQ(hcclStreamSynchronize(stream), hcclRemoteError);
    Processes::exit_now();
  });
  job.await(kRunning);
  job.signal(1, SIGKILL);
  job.finish();
}

TEST_F(AddedFailover, ADeathOnALaneThatHasUsedTcpSparesOtherPeers) {
  Processes job(3, [&](Processes& own, int rank) {
    if (rank == 2) setenv("HCCL_TRANSPORTS", "tcp", 1);
    const Rank self = join(own, rank);
    ASSERT_OK(hcclCommSetPeerIsolation(self.comm, 1));
    ASSERT_OK(hcclCommSetTimeout(self.comm, 20));
    std::vector<int> values(1 << 20, rank);
    const auto send = [&](int peer) {
      return hcclSendTagged(values.data(), values.size(), hcclInt32, peer, 0, self.comm, nullptr);
    };
    const auto receive = [&](int peer) {
      return hcclRecvTagged(values.data(), values.size(), hcclInt32, peer, 0, nullptr, self.comm, nullptr);
    };
    if (rank == 0) {
      ASSERT_OK(send(2));
      ASSERT_OK(send(1));
      ASSERT_OK(send(1));
      EXPECT_TRUE(eventually([&] { return resumptions(0, "tcp") == 1; }));
      own.announce(kRunning);
      hcclResult_t result = hcclSuccess;
      while (result == hcclSuccess) result = send(1);
      EXPECT_EQ(result, hcclRemoteError);
      std::ranges::fill(values, 7);
      EXPECT_OK(send(2));
    } else if (rank == 1) {
      ASSERT_OK(receive(0));
      shut_down_own_links();
      while (true) ASSERT_OK(receive(0));
    } else {
      EXPECT_OK(receive(0));
      EXPECT_OK(receive(0));
      EXPECT_EQ(std::ranges::count(values, 7), std::ssize(values));
    }
    // Rank 1 may have died without the last send to it that succeeded.
    EXPECT_THAT(hcclCommDestroy(self.comm), testing::AnyOf(hcclSuccess, rank == 0 ? hcclRemoteError : hcclSuccess));
  });
  job.await(kRunning);
  job.signal(1, SIGKILL);
  job.finish();
}

TEST_F(AddedFailover, ASendSucceedsIfItsReceiverLeavesWithoutAcknowledgingIt) {
  Processes(2, [&](Processes& job, int rank) {
    if (rank == 0) setenv("TEST_LOSE_ACKS", "1", 1);
    const Rank self = join(job, rank);
    int value = rank == 0 ? 42 : 0;
    EXPECT_OK(rank == 0 ? hcclSend(&value, 1, hcclInt32, 1, self.comm, nullptr)
                        : hcclRecv(&value, 1, hcclInt32, 0, self.comm, nullptr));
    EXPECT_EQ(value, 42);
    EXPECT_OK(hcclCommDestroy(self.comm));
  }).finish();
}

}  // namespace
}  // namespace test
