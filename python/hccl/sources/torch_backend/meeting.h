#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "shared/team.h"

namespace hccl::python {

// Makes a communicator of the ranks that call this with the same store and name. They may be as far apart as PyTorch's
// timeout allows.
std::unique_ptr<Team> meet(c10d::Store& store, const std::string& name, int rank, int ranks,
                           const hcclOptions_t& options, std::chrono::milliseconds timeout);

hcclOptions_t options_for(c10::Device device, hcclPriority_t priority = hcclPriorityDefault);

}  // namespace hccl::python
