#pragma once

#include <span>
#include <vector>

#include "topology/graph.h"

namespace hccl::algo {

// How an algorithm maps the topology graph to a Hierarchy.
enum class HierarchyKind : uint8_t {
  kGraph,
  kNarrowGraph,  // splits a wide domain into narrow levels, so that a mesh on each level needs few peers
  kRankOrder,    // ignores the graph: one level, in rank order
};

// The consecutive members that a domain holds. A subgroup has two parts or more, or is a single member.
struct Subgroup {
  int begin = 0;
  int end = 0;
  std::span<const Subgroup> parts{};

  int size() const { return end - begin; }
  int width() const { return static_cast<int>(parts.size()); }
  bool is_member() const { return parts.empty(); }
  const Subgroup& part(int index) const { return parts[static_cast<size_t>(index)]; }
  int index_of_part_with(int member) const;

  // The member that acts for `member` inside this subgroup. A member of the subgroup is its own delegate. Outsiders are
  // assigned round-robin, so among subgroups of equal size the delegate has the same position as `member`.
  int delegate(int member) const { return begin + ((member - begin) % size() + size()) % size(); }
};

// The topology graph as algorithms use it. The ranks are renumbered as members, so that each domain's members are
// consecutive and the root is member 0.
class Hierarchy {
 public:
  // A subgroup that contains a member, and the index of the part that the member is in.
  struct LevelPosition {
    const Subgroup* subgroup;
    int index;

    const Subgroup& own_part() const { return subgroup->part(index); }
  };

  Hierarchy(const topology::Graph& graph, int root, HierarchyKind layout);
  Hierarchy(const Hierarchy&) = delete;
  Hierarchy& operator=(const Hierarchy&) = delete;

  const Subgroup& top() const { return subgroups_.front(); }
  std::span<const Subgroup> subgroups() const { return subgroups_; }
  // The rank of each member.
  std::span<const int> ranks() const { return ranks_; }
  bool is_flat() const { return top().width() == top().size(); }
  bool uses_network() const { return uses_network_; }

 private:
  Subgroup lay(const topology::Domain& domain, bool has_root);
  Subgroup lay_parts(std::span<const topology::Domain* const> parts, bool has_root);

  int root_;
  HierarchyKind layout_;
  bool uses_network_;
  std::vector<Subgroup> subgroups_;
  std::vector<int> ranks_;
};

// The subgroups that contain `member`, from `top` down to the smallest with more than one member.
std::vector<Hierarchy::LevelPosition> levels_to(const Subgroup& top, int member);

}  // namespace hccl::algo
