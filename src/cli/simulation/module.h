#pragma once

#include <functional>

#include "fabric.h"

namespace hccl::simulation {

// Throws, with what to do, if SimGrid is not to be had.
MakeFabric& load_simgrid();

// For what can be done only once in a process. An exception comes back as an Error.
double in_a_process_of_its_own(const std::function<double()>& compute);

}  // namespace hccl::simulation
