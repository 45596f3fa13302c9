#include "topology/placement.h"

#include <map>

namespace hccl {

Domain assemble(std::span<const Placement> ranks, const std::string& /*path*/) {
  std::map<int, Domain> hosts;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const Placement& place = ranks[static_cast<size_t>(rank)];
    const Domain host{Level::kHost, place.host_name, {5000, 1.25}, Wiring::kSwitch, place.inside};
    hosts.try_emplace(place.host, host).first->second.parts.push_back({.rank = rank});
  }
  Domain cluster{.level = Level::kCluster, .medium = ranks.front().outside};
  for (auto& [lowest, host] : hosts) cluster.parts.push_back(std::move(host));
  return cluster;
}

double declared_speed(const std::string& /*path*/, const std::string& /*host_name*/, const std::string& /*nic*/) {
  return 0;
}

}  // namespace hccl
