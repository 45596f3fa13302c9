#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "topology/cpu_budget.h"
#include "topology/placement.h"

struct hwloc_topology;

namespace hccl {

// This host's cores, caches and memory nodes.
class Host {
 public:
  Host();

  // Loading takes milliseconds, so a process does it once.
  static const Host& here();

  // The one above the first of `cpus`, and the CPUs that share it.
  struct Cache {
    size_t bytes;
    CpuSet cpus;
  };
  Cache last_level_cache(const CpuSet& cpus) const;

  Position position_of(const CpuSet& cpus) const;

  // How far a network interface or RDMA device is from `cpus`. Smaller is nearer, and unknown devices are all alike.
  int distance_to(const std::string& nic, const CpuSet& cpus) const;

  // Asks for the pages of `memory` to come from the NUMA nodes of `cpus`, whoever touches them first.
  void place_near(std::span<std::byte> memory, const CpuSet& cpus) const;

  // Shares `cpus` out among `ranks` in whole cores where there are enough, with neighbouring ranks close together.
  std::vector<CpuSet> distribute(const CpuSet& cpus, int ranks) const;

 private:
  struct Destroy {
    void operator()(hwloc_topology* topology) const noexcept;
  };
  std::unique_ptr<hwloc_topology, Destroy> topology_;
};

}  // namespace hccl
