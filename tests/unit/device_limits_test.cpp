// What is reserved on a device at init must be enough for every later call.
#include <random>

#include "algorithms/schedule/scratch_map.h"
#include "algorithms/schedule/slicing.h"
#include "algorithms/tuning/choice.h"
#include "platform/device/device.h"
#include "support/environment.h"
#include "unit/machines.h"

namespace hccl {
namespace {

TEST(DeviceLimits, ScratchServesEveryRootAndDepth) {
  std::vector<algo::JobInfo> machines{host_of(2), host_of(7), cluster_of({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 0, 7, 1})};
  std::mt19937 random(1);
  while (machines.size() < (test::is_full_run() ? 100 : 10)) {
    std::vector<int> hosts(3 + random() % 22);
    const auto most = 2 + random() % 20;
    int used = 0;
    for (int& host : hosts) {
      host = std::min(used, static_cast<int>(random() % most));
      used = std::max(used, host + 1);
    }
    machines.push_back(cluster_of(hosts));
  }
  for (const algo::JobInfo& job_info : machines) {
    for (int rank = 0; rank < job_info.ranks; ++rank) {
      const size_t most = algo::max_scratch_bytes(job_info, rank);
      bool is_enough = true;
      const auto try_plan = [&](const algo::Choice& choice, Collective collective, int root) {
        const algo::Schedule schedule =
            algo::make_schedule(choice, collective, *job_info.graph, rank, info(collective).has_root ? root : 0);
        const algo::Slicing slicing(schedule, collective, DataType::kUint8, choice.slice_bytes);
        is_enough &= algo::ScratchMap(schedule).slots() * slicing.slice_length() <= most;
      };
      for (const algo::Algorithm* algorithm : algo::algorithms()) {
        for (const algo::Recipe& recipe : algorithm->recipes) {
          for (int turn = 0; turn < job_info.ranks * (algo::Choice::kMaxDepth + 1); ++turn) {
            try_plan(algo::fit({algorithm, job_info.max_message_bytes, turn / job_info.ranks}, job_info),
                     recipe.collective, turn % job_info.ranks);
          }
          ASSERT_TRUE(is_enough) << algorithm->name << " " << info(recipe.collective).name << " on rank " << rank
                                 << " of " << job_info.ranks;
        }
      }
    }
  }
}

TEST(DeviceLimits, AllKernelsOnADeviceAreResidentTogether) {
  for (const uint32_t multiprocessors : {10U, 28U, 132U}) {
    for (uint32_t kernels = 1; kernels <= multiprocessors; ++kernels) {
      const uint32_t blocks = platform::max_resident_blocks(multiprocessors, kernels);
      EXPECT_LE(kernels * blocks, multiprocessors * gpu::kBlocksInMultiprocessor) << kernels;
    }
  }
  for (uint32_t kernels = 2; kernels <= 8; ++kernels) {
    EXPECT_LT((kernels - 1) * platform::max_resident_blocks(132, kernels), 132U);
  }
}

}  // namespace
}  // namespace hccl
