// One-sided transfer of device memory.
#include "support/kv_cache.h"
#include "support/windows.h"

namespace test {
namespace {

constexpr size_t kTrialBytes = 5 << 20;

// Gives the initiator's log.
std::string try_between_processes(bool is_from_device, bool is_to_device) {
  const ScratchFolder folder;
  const ScopedVariable level("HCCL_DEBUG", "INFO");
  const ScopedVariable file("HCCL_DEBUG_FILE", folder.path() / "log");
  const Signpost address;
  const RangesTrial trial(kTrialBytes);
  Processes(2, [&](Processes& job, int rank) {
    Gpu gpu(rank);
    const Node node(&gpu);
    if (rank == 1) {
      job.await(0);
      trial.initiate(node, {false, is_from_device ? &gpu : nullptr}, node.connect(address.get()));
    } else {
      address.set(node.address());
      trial.serve(node, {false, is_to_device ? &gpu : nullptr}, [&] { job.announce(0); });
    }
    job.meet();
  }).finish();
  return read_file(folder.path() / "log");
}

TEST(DeviceTransfer, GoesStraightBetweenDevicesOfOneHost) {
  EXPECT_THAT(try_between_processes(true, true), testing::HasSubstr("pcie between the devices"));
}

TEST(DeviceTransfer, GoesBetweenADeviceAndTheHost) {
  try_between_processes(true, false);
  try_between_processes(false, true);
}

TEST(DeviceTransfer, IsStagedWhereItMustBe) {
  for (const auto& [name, value] : {std::pair{"HCCL_TRANSPORTS", "tcp"}, {"HCCL_P2P_DISABLE", "1"}}) {
    const ScopedVariable setting(name, value);
    const ScopedVariable compression("HCCL_TRANSFER_COMPRESSION", "lz4");
    EXPECT_THAT(try_between_processes(true, true), testing::Not(testing::HasSubstr("pcie between")));
  }
}

TEST(DeviceTransfer, IsStagedWithoutPeerAccess) {
  if (!is_emulated()) GTEST_SKIP() << "only the emulator can take peer access away";
  const ScopedVariable setting("HCCL_EMULATOR_PEER_ACCESS", "0");
  EXPECT_THAT(try_between_processes(true, true), testing::Not(testing::HasSubstr("pcie between")));
}

TEST(DeviceTransfer, ReshardsAKvCacheWithinAProcess) {
  for (const char* transports : {"pcie,shm", "tcp"}) {
    const ScopedVariable setting("HCCL_TRANSPORTS", transports);
    Gpu first(0);
    Gpu second(1);
    Cache source(kv_layout(0, 8, 16, 4), 50, {false, &first});
    Cache pushed(kv_layout(0, 8, 32, 2, hixlKvHeadMajor), 0, {false, &second});
    Cache pulled(kv_layout(2, 4, 16, 4), 0, {false, &second});
    const std::array sequences{source.sequence(50), pulled.sequence(50)};
    const std::array places{source.open(pushed), pulled.open(source)};
    EXPECT_OK(hixlKvPush(source.get(), &sequences.front(), &places.front(), 1, nullptr));
    EXPECT_OK(hixlKvPull(pulled.get(), &sequences.back(), &places.back(), 1, nullptr));
    for (const Cache* cache : {&pushed, &pulled}) {
      EXPECT_OK(cache->await_all_layers());
      EXPECT_TRUE(cache->holds(0, 50));
    }
    EXPECT_OK(hixlKvCacheDestroy(source.get()));
  }
}

TEST(DeviceTransfer, NeedsAnEndpointOnTheDevice) {
  Gpu gpu(0);
  const Buffer memory(Bytes(100), {false, &gpu});
  hixlKey_t key = 0;
  EXPECT_TRUE(fails_with(hixlRegister(Node().get(), memory.data(), memory.size(), HIXL_READ, nullptr, &key),
                         hcclInvalidArgument, {"options name that device"}));
}

TEST(DeviceTransfer, WindowsTakePutsInStreamOrder) {
  on_gpu_hosts("aab", [](const Rank& self) {
    for (const size_t bytes : {3U, 2500000U}) expect_right_puts(self, bytes);
  });
}

}  // namespace
}  // namespace test
