// What a program and an algorithm learn of the ranks.
#include <cmath>
#include <fstream>

#include "hcomm/algorithms.h"
#include "support/gpu.h"

namespace test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

// Ranks 0 and 2 are on host a. Hosts a and b share a switch, and c has its own.
void expect_the_described_cluster(const hcomm::Graph& graph) {
  const hcomm::Group top = graph.group();
  EXPECT_EQ(top.level, hcommLevelCluster);
  EXPECT_EQ(top.parent, HCOMM_NO_GROUP);
  EXPECT_EQ(top.link_kind, hcommLinkTcp);
  EXPECT_THAT(top.ranks, ElementsAre(0, 2, 1, 3));
  ASSERT_EQ(top.parts.size(), 2U);

  const hcomm::Group left = graph.group(top.parts.front());
  EXPECT_EQ(left.name, "left");
  EXPECT_EQ(left.wiring, hcommWiringSwitch);
  EXPECT_EQ(left.parent, HCOMM_TOP_GROUP);
  EXPECT_DOUBLE_EQ(left.uplink_bytes_per_second, 1e9 / 8);
  EXPECT_EQ(graph.group_around(1, hcommLevelSwitch).id, left.id);

  const hcomm::Group host = graph.group_around(2, hcommLevelHost);
  EXPECT_EQ(host.level, hcommLevelHost);
  EXPECT_EQ(host.name, "a");
  EXPECT_THAT(host.ranks, UnorderedElementsAre(0, 2));
  EXPECT_THAT(graph.group_around(2, hcommLevelRank).ranks, ElementsAre(2));

  EXPECT_EQ(graph.link(0, 2).kind, hcommLinkShm);
  const hcomm::Link near = graph.link(2, 1);
  EXPECT_EQ(near.kind, hcommLinkTcp);
  EXPECT_EQ(near.group, left.id);
  EXPECT_DOUBLE_EQ(near.bytes_per_second, 8e9 / 8);
  const hcomm::Link far = graph.link(3, 0);
  EXPECT_EQ(far.group, HCOMM_TOP_GROUP);
  EXPECT_DOUBLE_EQ(far.bytes_per_second, 1e9 / 8);
  EXPECT_GE(near.latency_ns, 2 * 7000);
  EXPECT_GT(far.latency_ns, near.latency_ns);
}

TEST(RankGraph, ShowsLevelsGroupsAndLinksToProgramsAndAlgorithms) {
  const ScratchFolder folder;
  std::ofstream(folder.path() / "site.yaml") << "version: 1\n"
                                                "defaults: {speed: 8 Gbit/s, latency: 7 us}\n"
                                                "switches:\n"
                                                "  - {name: left, speed: 1 Gbit/s, hosts: [a, b]}\n"
                                                "  - {name: right, speed: 2 Gbit/s, hosts: [c]}\n";
  const ScopedVariable topology("HCCL_TOPO_FILE", folder.path() / "site.yaml");
  const ScopedVariable transports("HCCL_TRANSPORTS", "shm,tcp");
  Processes(4, [](Processes& job, int rank) {
    const ScopedVariable host("HCCL_HOSTID", std::string(1, "abac"[rank]));
    int asked = 0;
    const ScopedAlgorithm curious("curious", hcommAllReduce, [&](hcomm::Schedule& s) {
      ++asked;
      expect_the_described_cluster(s.graph());
      write_hub(s);
    });
    const Rank self = job.join();
    EXPECT_EQ(asked, 4);
    const hcomm::Graph graph(self.comm);
    EXPECT_OK(hcclCommDestroy(self.comm));
    expect_the_described_cluster(graph);
  }).finish();
}

TEST(RankGraph, JoinsDevicesOnOneHostByPcie) {
  const ScopedVariable transports("HCCL_TRANSPORTS", "pcie,shm");
  const GpuWorld world(2);
  EXPECT_EQ(hcomm::Graph(world[0].comm).link(0, 1).kind, hcommLinkPcie);
}

TEST(RankGraph, RefusesBadQuestions) {
  const World world(2);
  const hcommApi_t& api = hcomm::api();
  hcommGraph_t graph = nullptr;
  EXPECT_TRUE(fails_with(api.createGraph(&graph, nullptr), hcclInvalidArgument));
  ASSERT_OK(api.createGraph(&graph, world[0]));
  hcommGroup_t group{};
  EXPECT_TRUE(fails_with(api.getGroup(graph, 0, &group), hcclInvalidArgument, {"info.size is 0"}));
  group.size = sizeof group;
  EXPECT_TRUE(fails_with(api.getGroup(graph, 1000, &group), hcclInvalidArgument, {"there is no group 1000"}));
  EXPECT_TRUE(fails_with(api.getGroup(nullptr, 0, &group), hcclInvalidArgument, {"graph is NULL"}));
  int id = 0;
  EXPECT_TRUE(fails_with(api.findGroup(graph, 2, hcommLevelHost, &id), hcclInvalidArgument, {"there is no rank 2"}));
  EXPECT_TRUE(fails_with(api.findGroup(graph, 0, hcommMaxLevel, &id), hcclInvalidArgument, {"not a hcommLevel_t"}));

  // As from a newer header.
  struct {
    hcommLink_t known{
        .size = sizeof(hcommLink_t) + sizeof(double), .kind = {}, .group = -1, .latencyNs = 0, .bytesPerSecond = 0};
    double unknown = 42;
  } link;
  EXPECT_TRUE(fails_with(api.getLink(graph, 1, 1, &link.known), hcclInvalidArgument, {"no link to itself"}));
  EXPECT_OK(api.getLink(graph, 0, 1, &link.known));
  EXPECT_GT(link.known.bytesPerSecond, 0);
  EXPECT_EQ(link.known.size, sizeof link);
  EXPECT_EQ(link.unknown, 42);
  EXPECT_OK(api.destroyGraph(graph));
}

}  // namespace
}  // namespace test
