#pragma once

#include "support/processes.h"
#include "verbs/guest.h"

namespace test {

class PulledCable {
 public:
  explicit PulledCable(int number) : number_(std::to_string(number)) {
    EXPECT_EQ(std::system(("ip link set port" + number_ + " down").c_str()), 0);
  }
  ~PulledCable() {
    EXPECT_EQ(std::system(("ip link set port" + number_ + " up").c_str()), 0);
    // Its first round drops the stale entries. It then reports a failure if live traffic keeps making new ones.
    [[maybe_unused]] const int status = std::system("ip neighbour flush all");
    const std::string state = "/sys/class/infiniband/rxe" + number_ + "/ports/1/state";
    EXPECT_TRUE(eventually([&] { return read_file(state).ends_with("ACTIVE\n"); }));
  }
  PulledCable(const PulledCable&) = delete;
  PulledCable& operator=(const PulledCable&) = delete;

 private:
  std::string number_;
};

// Ranks as processes that may use only verbs, on rxe0 and rxe1 in turn.
class VerbsJob : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_in_guest()) GTEST_SKIP() << "needs Soft-RoCE devices; verbs.soft_roce runs it";
    // Loading the drivers takes the emulated machine long, so the ranks inherit them.
    hccl::verbs::library().free_device_list(hccl::verbs::library().get_device_list(nullptr));
  }

  // In a rank.
  void prepare(int rank, const char* devices = nullptr) const {
    setenv("HCCL_IB_HCA", devices ? devices : rank % 2 == 0 ? "rxe0" : "rxe1", 1);
    setenv("HCCL_DEBUG_FILE", log_file(rank).c_str(), 1);
  }
  Rank join(Processes& job, int rank, const char* devices = nullptr) const {
    prepare(rank, devices);
    return job.join();
  }

  void run(int ranks, const std::function<void(const Rank&)>& body) const {
    Processes(ranks, [&](Processes& job, int rank) {
      const Rank self = join(job, rank);
      body(self);
      EXPECT_OK(hcclCommDestroy(self.comm));
    }).finish();
  }

  std::string log_of(int rank) const { return read_file(log_file(rank)); }

  // Long enough to be sent zero-copy.
  static constexpr size_t kLongCount = 200000;

 private:
  std::filesystem::path log_file(int rank) const { return logs_.path() / std::to_string(rank); }

  ScratchFolder logs_;
  ScopedVariable transports_{"HCCL_TRANSPORTS", "verbs"};
  ScopedVariable log_level_{"HCCL_DEBUG", "INFO"};
};

}  // namespace test
