#pragma once

#include <span>
#include <string>
#include <vector>

#include "topology/graph.h"

namespace hccl {
class DocumentCache;
}

namespace hccl::topology {

constexpr double kSpeedWhenUnknown = 1.25;  // of a NIC, in bytes a nanosecond: 10 Gbit/s

class Site;
struct DeclaredHost;

// A network interface or RDMA port that a rank may use.
struct Nic {
  std::string name;
  double bytes_per_ns = 0;  // 0 if it reports no speed
};

// Where a rank's CPUs are in their host. -1 where they span several.
struct CpuLocation {
  int32_t package = -1;
  int32_t numa_node = -1;
  int32_t cache = -1;  // the last level, by the first CPU that it serves
};

// What all ranks know of one rank's place.
struct Placement {
  int host = 0;  // the lowest rank that it shares a host with
  std::string host_name{};
  CpuLocation position{};
  Medium inside = Medium::kShm;   // intra-node
  Medium outside = Medium::kTcp;  // inter-node: the best that it has
  std::vector<Nic> nics{};        // of that medium
  std::string super_pod{};        // its host's switch, unless a topology file has others
};

// Hosts that are all alike, in the ranks' super pods.
Site site_of(std::span<const Placement> ranks, const DeclaredHost& each);

// Builds the tree of domains from the ranks' placements and, unless `path` is empty, from that topology file.
Domain assemble(std::span<const Placement> ranks, const std::string& path);
Domain assemble(std::span<const Placement> ranks, const std::string& path, DocumentCache& documents);
Domain assemble(std::span<const Placement> ranks, const Site& site);

// The speed that the topology file gives a host's NIC; 0 if it gives none.
double declared_speed(const Site& site, const std::string& host_name, const std::string& nic);

}  // namespace hccl::topology
