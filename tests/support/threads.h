#pragma once

#include <utility>
#include <vector>

#include "support/environment.h"

namespace test {

class Gpu;

struct Rank {
  hcclComm_t comm;
  int rank;
  int ranks;
  Gpu* gpu = nullptr;  // if it is on a device
};

// One AllReduce whose result is checked if it succeeds.
hcclResult_t checked_sum(const Rank& self, size_t count = 3);

hcclCounters_t counters_of(hcclComm_t comm, int peer = HCCL_ALL_PEERS);
// All of `parent`'s ranks again.
Rank split_with(const Rank& parent, hcclPriority_t priority);

// All ranks of a communicator, in this process.
class World {
 public:
  explicit World(int ranks);
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  hcclComm_t operator[](int rank) const { return comms_[static_cast<size_t>(rank)]; }
  // For the test to destroy.
  hcclComm_t take(int rank) { return std::exchange(comms_[static_cast<size_t>(rank)], nullptr); }

  // With a thread for each rank.
  void run(const std::function<void(const Rank&)>& body) const;

 private:
  std::vector<hcclComm_t> comms_;
};

void on_threads(int count, const std::function<void(int index)>& body);

}  // namespace test
