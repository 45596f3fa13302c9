#include "algorithms/custom/atlas.h"

#include <algorithm>

#include "base/error.h"

namespace hccl {

Atlas::Atlas(const Machine& machine)
    : graph_(machine.graph), is_on_devices_(machine.is_on_devices), group_of_rank_(graph_->order().size()) {
  size_t ranks_so_far = 0;
  add(graph_->top(), -1, ranks_so_far);
}

int Atlas::add(const Domain& domain, int parent, size_t& ranks_so_far) {
  const auto number = static_cast<int>(groups_.size());
  const size_t first = ranks_so_far;
  groups_.push_back({&domain, parent});
  if (domain.level == Level::kRank) {
    group_of_rank_[static_cast<size_t>(domain.rank)] = number;
    ++ranks_so_far;
  }
  std::vector<int> parts;
  for (const Domain& part : domain.parts) parts.push_back(add(part, number, ranks_so_far));
  Entry& entry = groups_[static_cast<size_t>(number)];
  entry.ranks = graph_->order().subspan(first, ranks_so_far - first);
  entry.parts = std::move(parts);
  return number;
}

const Atlas::Entry& Atlas::group(int number) const {
  if (number < 0 || number >= std::ssize(groups_)) {
    reject("there is no group {}; use 0 to {}", number, groups_.size() - 1);
  }
  return groups_[static_cast<size_t>(number)];
}

int Atlas::group_of(int rank) const {
  if (rank < 0 || rank >= ranks()) reject("there is no rank {}; use 0 to {}", rank, ranks() - 1);
  return group_of_rank_[static_cast<size_t>(rank)];
}

int Atlas::group_around(int rank, Level least) const {
  int number = group_of(rank);
  while (number > 0 && group(number).domain->level < least) number = group(number).parent;
  return number;
}

Atlas::Way Atlas::way(int from, int to) const {
  int one = group_of(from);
  int other = group_of(to);
  if (from == to) reject("rank {} has no link to itself", from);
  // A group has a lower number than its parts.
  while (one != other) {
    int& later = one > other ? one : other;
    later = group(later).parent;
  }
  Graph::Route route;
  graph_->find_route(from, to, route);
  Way found{one, route.medium, {}};
  for (const Graph::Channel& channel : route.channels) {
    found.cost.latency_ns += channel.cost.latency_ns;
    found.cost.bytes_per_ns = std::min(found.cost.bytes_per_ns, channel.cost.bytes_per_ns);
  }
  return found;
}

}  // namespace hccl
