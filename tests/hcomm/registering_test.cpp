// Who has which algorithms: the program's, plug-ins', versions, and ranks that differ.
#include "hcomm/algorithms.h"
#include "support/processes.h"

namespace test {
namespace {

using testing::HasSubstr;

void sum_a_little(const Rank& self) { EXPECT_OK(checked_sum(self)); }

// Ranks as processes, each of which first registers what it likes.
void expect_init_to_fail(const std::function<void(int rank)>& prepare, std::initializer_list<std::string> words) {
  Processes(3, [&](Processes& job, int rank) {
    prepare(rank);
    hcclComm_t comm = nullptr;
    EXPECT_TRUE(fails_with(job.init(comm), hcclInvalidUsage, words));
  }).finish();
}

TEST(RanksThatDiffer, InWhatTheyRegistered) {
  expect_init_to_fail(
      [](int rank) {
        if (rank != 2) hcomm::register_algorithm("hub", hcommAllReduce, write_hub);
      },
      {"the list of custom algorithms is hub (AllReduce) on rank 0 but empty on rank 2"});
  expect_init_to_fail(
      [](int rank) { hcomm::register_algorithm("hub", rank == 1 ? hcommGather : hcommReduce, write_hub); },
      {"is hub (Reduce) on rank 0 but hub (Gather) on rank 1"});
  expect_init_to_fail(
      [](int rank) { hcomm::register_algorithm("hub", hcommReduce, write_hub, rank == 1 ? HCOMM_ONLY_IF_NAMED : 0); },
      {"but hub (Reduce, only if named) on rank 1"});
}

TEST(RanksThatDiffer, InTheirPlugins) {
  expect_init_to_fail(
      [](int rank) {
        if (rank == 1) setenv("HCCL_PLUGINS", SWING_PLUGIN, 1);
      },
      {"is empty on rank 0 but swing (AllReduce, AllGather, ReduceScatter) on rank 1"});
}

TEST(RanksThatDiffer, InWhetherAPluginLoads) {
  Processes(2, [](Processes& job, int rank) {
    const ScopedVariable plugin("HCCL_PLUGINS", rank == 1 ? "./missing.so" : SWING_PLUGIN);
    hcclComm_t comm = nullptr;
    const hcclResult_t result = job.init(comm);
    EXPECT_TRUE(rank == 1 ? fails_with(result, hcclInvalidArgument, {"HCCL_PLUGINS=./missing.so", "No such file"})
                          : fails_with(result, hcclRemoteError));
  }).finish();
}

TEST(RanksThatDiffer, InTheCodeBehindAName) {
  expect_init_to_fail(
      [](int rank) { hcomm::register_algorithm("mine", hcommAllReduce, rank == 2 ? write_hub : write_owners); },
      {"\"mine\" writes other schedules on rank 2 than on rank 0"});
  const Write declining = [](hcomm::Schedule& s) { s.decline("not here"); };
  expect_init_to_fail(
      [&](int rank) { hcomm::register_algorithm("mine", hcommAllReduce, rank == 1 ? declining : write_hub); },
      {"\"mine\" writes other schedules on rank 1 than on rank 0"});
}

TEST(RanksThatDiffer, OnlyInTheOrderOfRegisteringAgree) {
  Processes(2, [](Processes& job, int rank) {
    hcomm::register_algorithm(rank == 0 ? "one" : "two", hcommAllReduce, write_hub);
    hcomm::register_algorithm(rank == 0 ? "two" : "one", hcommAllReduce, write_hub);
    const ScopedVariable algorithm("HCCL_ALGO", "custom");
    const Rank self = job.join();
    sum_a_little(self);
    EXPECT_OK(hcclCommDestroy(self.comm));
  }).finish();
}

TEST(Registering, IsKeptByCommunicatorsAndAllThatDeriveFromThem) {
  const ScopedVariable algorithm("HCCL_ALGO", "hub");
  auto data = std::make_shared<std::atomic<int>>();
  const std::weak_ptr<std::atomic<int>> watched = data;
  hcomm::register_algorithm("hub", kAllCollectives, [calls = std::move(data)](hcomm::Schedule& s) {
    ++*calls;
    write_hub(s);
  });
  {
    const World world(3);
    hcomm::unregister_algorithm("hub");
    const int calls_at_init = *watched.lock();
    world.run([](const Rank& self) { try_every_kind(self, 100, hcclInt32); });
    EXPECT_EQ(*watched.lock(), calls_at_init);

    // Without the algorithm, HCCL_ALGO would fail these.
    world.run([](const Rank& self) {
      hcclComm_t split = nullptr;
      ASSERT_OK(hcclCommSplit(self.comm, 0, self.rank, &split, nullptr));
      int excluded = 2;
      hcclComm_t shrunk = nullptr;
      if (self.rank != excluded) {
        ASSERT_OK(hcclCommShrink(split, &excluded, 1, &shrunk, nullptr, HCCL_SHRINK_DEFAULT));
        sum_a_little({shrunk, self.rank, 2});
        EXPECT_OK(hcclCommDestroy(shrunk));
      }
      EXPECT_OK(hcclBarrier(self.comm, nullptr));
      EXPECT_OK(hcclCommDestroy(split));
    });
    EXPECT_GT(*watched.lock(), calls_at_init);
  }
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
  EXPECT_TRUE(init_fails_with(2, hcclInvalidArgument, {"HCCL_ALGO=hub cannot be used"}));
}

TEST(Registering, RefusesBadDescriptionsAndKeepsNothingOfThem) {
  const hcommApi_t& api = hcomm::api();
  int releases = 0;
  hcommAlgorithm_t good = hcomm::describe<write_hub>("hub", hcommAllReduce);
  good.release = [](void* count) { ++*static_cast<int*>(count); };
  good.userData = &releases;
  const auto result_with = [&](auto field, auto value) {
    hcommAlgorithm_t changed = good;
    changed.*field = value;
    return api.registerAlgorithm(&changed);
  };
  using A = hcommAlgorithm_t;
  for (const char* name : {"", "Hub", "2x", "a,b", "a\"b", "a_name_of_thirty_three_characters"}) {
    EXPECT_TRUE(fails_with(result_with(&A::name, name), hcclInvalidArgument, {"cannot name an algorithm"})) << name;
  }
  for (const char* name : {"ring", "mesh", "custom", "auto"}) {
    EXPECT_TRUE(fails_with(result_with(&A::name, name), hcclInvalidArgument, {"its own use"})) << name;
  }
  EXPECT_TRUE(fails_with(result_with(&A::name, nullptr), hcclInvalidArgument, {"name is NULL"}));
  EXPECT_TRUE(fails_with(result_with(&A::write, nullptr), hcclInvalidArgument, {"write is NULL"}));
  EXPECT_TRUE(fails_with(result_with(&A::size, 0U), hcclInvalidArgument, {"algorithm.size is 0"}));
  EXPECT_TRUE(fails_with(result_with(&A::collectives, 0U), hcclInvalidArgument, {"collectives is 0x0"}));
  EXPECT_TRUE(fails_with(result_with(&A::collectives, 0x101U), hcclInvalidArgument, {"collectives is 0x101"}));
  EXPECT_TRUE(fails_with(result_with(&A::flags, 2U), hcclInvalidArgument, {"flags is 0x2"}));
  EXPECT_TRUE(fails_with(api.registerAlgorithm(nullptr), hcclInvalidArgument, {"algorithm is NULL"}));
  EXPECT_TRUE(fails_with(api.unregisterAlgorithm("hub"), hcclInvalidArgument, {"no algorithm named \"hub\""}));

  ASSERT_OK(api.registerAlgorithm(&good));
  EXPECT_TRUE(fails_with(api.registerAlgorithm(&good), hcclInvalidArgument, {"already registered"}));
  EXPECT_EQ(releases, 0);
  EXPECT_OK(api.unregisterAlgorithm("hub"));
  EXPECT_EQ(releases, 1);
}

TEST(Versions, AProgramGetsTheHighestThatBothKnow) {
  const hcommApi_t* api = nullptr;
  ASSERT_OK(hcommGetApi(1, HCOMM_VERSION + 5, &api));
  EXPECT_EQ(api->version, HCOMM_VERSION);
  EXPECT_EQ(api->size, sizeof *api);
  EXPECT_TRUE(fails_with(hcommGetApi(HCOMM_VERSION + 1, HCOMM_VERSION + 5, &api), hcclInvalidUsage, {"a newer hccl"}));
  EXPECT_EQ(api, nullptr);
  EXPECT_TRUE(fails_with(hcommGetApi(0, 0, &api), hcclInvalidUsage, {"knows versions 0 to 0", "build it again"}));
  EXPECT_TRUE(fails_with(hcommGetApi(1, 1, nullptr), hcclInvalidArgument, {"api is NULL"}));
}

// It names its algorithm after the version that it was given, and its structs are longer than the library's.
TEST(Versions, ANewerPluginIsGivenTheLibrarys) {
  const ScopedVariable plugins("HCCL_PLUGINS", PLUGIN_FOLDER "/libknows_1_to_9.so, " SWING_PLUGIN);
  const ScopedVariable algorithm("HCCL_ALGO", "version1");
  EXPECT_THAT(choices_in(2, sum_a_little), HasSubstr("uses version1\n"));
}

TEST(Versions, APluginWithNoneInCommonFailsInit) {
  const auto fails_for = [](const char* file, std::initializer_list<std::string> words) {
    const ScopedVariable plugin("HCCL_PLUGINS", std::string(PLUGIN_FOLDER "/") + file);
    return init_fails_with(2, hcclInvalidUsage, words);
  };
  EXPECT_TRUE(
      fails_for("libknows_8_to_9.so", {"libknows_8_to_9.so cannot be used", "versions 8 to 9", "a newer hccl"}));
  EXPECT_TRUE(fails_for("libknows_0_to_0.so", {"versions 0 to 0", "knows 1 to 1", "build it again"}));
}

TEST(Plugins, ThatAreNoneOrClashFailInit) {
  const auto fails_for = [](const char* paths, const char* words) {
    const ScopedVariable plugins("HCCL_PLUGINS", paths);
    return init_fails_with(2, hcclInvalidArgument, {words});
  };
  EXPECT_TRUE(fails_for("libm.so.6", "it does not define hcommPlugin"));
  EXPECT_TRUE(fails_for(SWING_PLUGIN "," SWING_PLUGIN, "\"swing\" is already registered"));
}

}  // namespace
}  // namespace test
