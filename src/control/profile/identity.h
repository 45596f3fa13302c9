#pragma once

#include "control/roster.h"

namespace hccl {

// What counters and traces call one rank of a communicator.
struct Identity {
  std::string id;  // the same on all its ranks
  std::string name;
  int rank;
  int ranks;
  int hosts;
  int job_rank;  // stays the same in all the communicators that a rank has
};

// Without a parent's `job_rank`, the job is this process's first communicator.
Identity identify(const Roster& roster, int rank, std::optional<int> job_rank, std::string name);

}  // namespace hccl
