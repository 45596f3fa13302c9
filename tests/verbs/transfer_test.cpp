// One-sided transfer across Soft-RoCE.
#include "support/windows.h"
#include "verbs/job.h"

namespace test {
namespace {

class OneSidedTraffic : public VerbsJob {
 protected:
  static constexpr size_t kBytes = 1500000;

  // Gives `check` each process's spy.
  void exchange(bool is_on_devices, const std::function<void(const Spy&, bool is_initiator)>& check) const {
    const Signpost address;
    const RangesTrial trial(kBytes);
    Processes(2, [&](Processes& job, int rank) {
      const Spy spy;
      prepare(rank);
      const auto gpu = is_on_devices ? std::make_unique<Gpu>(rank) : nullptr;
      Node node(gpu.get());
      if (rank == 1) {
        job.await(0);
        hixlPeer_t peer = node.connect(address.get());
        EXPECT_EQ(transport_of(peer), "verbs");
        trial.initiate(node, {false, gpu.get()}, peer);
      } else {
        address.set(node.address());
        trial.serve(node, {false, gpu.get()}, [&] { job.announce(0); });
      }
      check(spy, rank == 1);
      job.meet();
      node.destroy();
      EXPECT_EQ(spy.live_registrations, 0);
    }).finish();
  }
};

TEST_F(OneSidedTraffic, RegistersEachRegionOnceAndReadsItInPlace) {
  exchange(false, [](const Spy& spy, bool is_initiator) {
    EXPECT_EQ(spy.callers_registrations, is_initiator ? 2 : 1);
    EXPECT_GT(spy.bytes_read, kBytes / 2);
  });
}

TEST_F(OneSidedTraffic, StagesDeviceMemoryThatTheNicCannotRegister) {
  exchange(true, [](const Spy& spy, bool /*is_initiator*/) { EXPECT_LT(spy.bytes_read, 32U << 10); });
}

TEST_F(OneSidedTraffic, GoesFromDeviceToDeviceWhereItCan) {
  const ScopedVariable within_reach("HCCL_EMULATOR_STRICT", "0");
  exchange(true, [](const Spy& spy, bool /*is_initiator*/) { EXPECT_GT(spy.bytes_read, kBytes / 4); });
  EXPECT_THAT(log_of(0), testing::HasSubstr("with GPUDirect"));
}

TEST_F(OneSidedTraffic, FillsWindows) {
  run(2, [](const Rank& self) {
    for (const size_t bytes : {5U, 300000U}) expect_right_puts(self, bytes);
  });
}

}  // namespace
}  // namespace test
