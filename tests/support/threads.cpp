#include "support/threads.h"

#include <algorithm>
#include <thread>

namespace test {

hcclResult_t checked_sum(const Rank& self, size_t count) {
  std::vector<int> values(count, self.rank + 1);
  const hcclResult_t result =
      hcclAllReduce(values.data(), values.data(), count, hcclInt32, hcclSum, self.comm, nullptr);
  if (result == hcclSuccess) {
    EXPECT_EQ(std::ranges::count(values, self.ranks * (self.ranks + 1) / 2), std::ssize(values));
  }
  return result;
}

hcclCounters_t counters_of(hcclComm_t comm, int peer) {
  hcclCounters_t counters = HCCL_COUNTERS_INITIALIZER;
  EXPECT_OK(hcclCommGetCounters(comm, peer, &counters));
  return counters;
}

Rank split_with(const Rank& parent, hcclPriority_t priority) {
  hcclOptions_t options = HCCL_OPTIONS_INITIALIZER;
  options.priority = priority;
  Rank child = parent;
  EXPECT_OK(hcclCommSplitWithOptions(parent.comm, 0, 0, &child.comm, nullptr, &options));
  return child;
}

World::World(int ranks) : comms_(static_cast<size_t>(ranks)) {
  if (hcclCommInitAll(comms_.data(), ranks, nullptr) != hcclSuccess) {
    throw std::runtime_error(hcclGetLastError(nullptr));
  }
}

World::~World() {
  for (hcclComm_t comm : comms_) EXPECT_OK(hcclCommDestroy(comm));
}

void World::run(const std::function<void(const Rank&)>& body) const {
  const auto ranks = static_cast<int>(comms_.size());
  on_threads(ranks, [&](int rank) { body({(*this)[rank], rank, ranks}); });
}

void on_threads(int count, const std::function<void(int index)>& body) {
  std::vector<std::jthread> threads;
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

}  // namespace test
