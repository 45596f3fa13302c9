#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "topology/cpu_budget.h"
#include "topology/hardware.h"
#include "topology/hwloc_handles.h"
#include "topology/placement.h"

namespace hccl::topology {

// This host's cores, caches and memory nodes.
class Host {
 public:
  Host();

  // Loading takes milliseconds, so a process does it once.
  static const Host& here();

  // The last-level cache of the first of `cpus`, and the CPUs that share it.
  struct Cache {
    size_t bytes;
    CpuSet cpus;
  };
  Cache last_level_cache(const CpuSet& cpus) const;
  // The size of the L2 cache, which a core has to itself. 0 if that is not known.
  size_t core_cache_bytes(const CpuSet& cpus) const;

  CpuLocation position_of(const CpuSet& cpus) const;

  // How far a network interface or RDMA device is from `cpus`. Smaller is nearer, and unknown devices are all alike.
  // The first call on a host with several NUMA nodes scans the PCIe buses, so ask only when there is a choice.
  int distance_to(const std::string& nic, const CpuSet& cpus) const;

  // Asks for the pages of `memory` to come from the NUMA nodes of `cpus`, whoever touches them first.
  void place_near(std::span<std::byte> memory, const CpuSet& cpus) const;

  // Shares `cpus` out among `ranks` in whole cores where there are enough, with neighbouring ranks close together.
  std::vector<CpuSet> distribute(const CpuSet& cpus, int ranks) const;

 private:
  HwlocTopology topology_;
  mutable std::once_flag has_hardware_;
  mutable std::optional<Hardware> hardware_;
};

}  // namespace hccl::topology
