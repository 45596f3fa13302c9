// Endpoints on different hosts.
#include "support/transfer.h"
#include "network/cluster.h"

namespace test {
namespace {

enum TransferEvent { kOffering, kMoving, kDisturbed, kGivenUp, kEnded };

// Host 1 writes to host 0 and reads it back, until that fails or has outlasted a disturbance. Gives `check` the last
// result.
std::unique_ptr<Processes> start_transfers(const Cluster& cluster, const Signpost& address,
                                           const std::function<void(Processes&, hcclResult_t, const Node&)>& check) {
  return cluster.start(2, [&](Processes& job, int rank) {
    const Buffer memory(pattern(4 << 20, 0));
    const Buffer back(Bytes(memory.size()));
    const Node node(nullptr, nullptr);
    node.add(memory, kAllRights, "memory");
    if (rank == 0) {
      address.set(node.address());
      job.announce(kOffering);
      return job.await(kEnded);
    }
    node.add(back);
    job.await(kOffering);
    hixlPeer_t peer = node.connect(address.get());
    EXPECT_EQ(transport_of(peer), "tcp");
    const hixlKey_t key = look_up(peer, "memory");
    hcclResult_t result = hcclSuccess;
    for (int turns_after = 0; turns_after < 3 && result == hcclSuccess;
         turns_after += job.has_happened(kDisturbed) ? 1 : 0) {
      std::rotate(memory.data(), memory.data() + 1, memory.data() + memory.size());
      const std::array ranges{hixlRange_t{memory.data(), key, 0, memory.size()},
                              hixlRange_t{back.data(), key, 0, back.size()}};
      result = hixlWrite(peer, &ranges.front(), 1, nullptr, 0, nullptr);
      if (result == hcclSuccess) result = hixlRead(peer, &ranges.back(), 1, nullptr, 0, nullptr);
      EXPECT_TRUE(result != hcclSuccess || back.holds(memory.contents()));
      job.announce(kMoving);
    }
    check(job, result, node);
    job.announce(kEnded);
  });
}

TEST(EndpointsOnHosts, GoOnThroughResetConnections) {
  Cluster::with(2, [](Cluster& cluster) {
    if (!Cluster::can_reset()) return;
    cluster.plug_all();
    const Signpost address;
    const auto job =
        start_transfers(cluster, address, [](Processes&, hcclResult_t result, const Node&) { EXPECT_OK(result); });
    job->await(kMoving);
    Cluster::reset_connections(0);
    job->announce(kDisturbed);
    job->finish();
  });
}

TEST(EndpointsOnHosts, GiveUpASilentHostAndConnectAgainLater) {
  const ScopedVariable timeout("HCCL_HOST_TIMEOUT", "2");
  Cluster::with(2, [](Cluster& cluster) {
    cluster.plug_all();
    const Signpost address;
    const auto job = start_transfers(cluster, address, [&](Processes& its, hcclResult_t result, const Node& node) {
      EXPECT_TRUE(fails_with(result, hcclRemoteError, {"10.1.0.1"}));
      its.announce(kGivenUp);
      EXPECT_OK(notify(node.connect(address.get()), "again"));
    });
    job->await(kMoving);
    Cluster::set_cable("eth0-0", false);
    job->await(kGivenUp);
    Cluster::set_cable("eth0-0", true);
    job->finish();
  });
}

TEST(EndpointsOnHosts, SendFewerBytesWithLz4) {
  const ScopedVariable compression("HCCL_TRANSFER_COMPRESSION", "lz4");
  Cluster::with(2, [](Cluster& cluster) {
    cluster.plug_all();
    cluster
        .start(2,
               [](Processes& job, int rank) {
                 const Bytes zeros(4 << 20);
                 const Buffer memory(rank == 0 ? pattern(zeros.size(), 0) : zeros);
                 const Node node(nullptr, ":7000");
                 node.add(memory, kAllRights, "memory");
                 job.meet();
                 if (rank == 1) {
                   hixlPeer_t peer = node.connect("10.1.0.1:7000");
                   const hixlRange_t range{memory.data(), look_up(peer, "memory"), 0, memory.size()};
                   EXPECT_OK(hixlWrite(peer, &range, 1, "", 0, nullptr));
                   EXPECT_LT(Cluster::bytes_sent_on("eth0"), zeros.size() / 10);
                 } else {
                   node.take_note();
                   EXPECT_TRUE(memory.holds(zeros));
                 }
               })
        ->finish();
  });
}

}  // namespace
}  // namespace test
