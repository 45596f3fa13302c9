#include "algorithms/schedule/hierarchy.h"

#include <algorithm>

namespace hccl::algo {
namespace {

constexpr size_t kMaxLevelWidth = 8;
constexpr size_t kMaxPrimeLevelWidth = 13;  // equal groups are worth a few more peers

size_t power(size_t base, int exponent) { return exponent == 0 ? 1 : base * power(base, exponent - 1); }

// Picks the width that gives the fewest levels, all about equally wide. It prefers a divisor of `parts`, because equal
// groups share the traffic evenly.
size_t narrow_width(size_t parts) {
  int levels = 1;
  while (power(kMaxLevelWidth, levels) < parts) ++levels;
  size_t ideal = 2;
  while (power(ideal, levels) < parts) ++ideal;
  for (size_t width = ideal; width >= 2; --width) {
    if (parts % width == 0) return width;
  }
  for (size_t width = ideal; width <= kMaxPrimeLevelWidth; ++width) {
    if (parts % width == 0) return width;
  }
  return ideal;
}

bool holds(const topology::Domain& domain, int rank) {
  return domain.rank == rank ||
         std::ranges::any_of(domain.parts, [&](const topology::Domain& part) { return holds(part, rank); });
}

}  // namespace

int Subgroup::index_of_part_with(int member) const {
  return static_cast<int>(std::ranges::upper_bound(parts, member, {}, &Subgroup::end) - parts.begin());
}

Hierarchy::Hierarchy(const topology::Graph& graph, int root, HierarchyKind layout)
    : root_(root), layout_(layout), uses_network_(graph.uses_network()) {
  // Subgroups point at their parts, so the vector must not reallocate. A tree that always branches has fewer than twice
  // as many nodes as leaves.
  subgroups_.reserve(2 * static_cast<size_t>(graph.ranks()));
  subgroups_.resize(1);
  subgroups_.front() = layout == HierarchyKind::kRankOrder ? lay(topology::Graph::one_host(graph.ranks()), true)
                                                           : lay(graph.top(), true);
}

Subgroup Hierarchy::lay(const topology::Domain& domain, bool has_root) {
  if (domain.parts.empty()) {
    ranks_.push_back(domain.rank);
    const auto end = static_cast<int>(ranks_.size());
    return {end - 1, end};
  }
  std::vector<const topology::Domain*> parts;
  parts.reserve(domain.parts.size());
  for (const topology::Domain& part : domain.parts) parts.push_back(&part);
  // A rotation puts the root's part first, and preserves the neighbours of parts that are wired as a ring.
  if (has_root) {
    const auto with_root =
        std::ranges::find_if(parts, [&](const topology::Domain* part) { return holds(*part, root_); });
    std::rotate(parts.begin(), with_root, parts.end());
  }
  return lay_parts(parts, has_root);
}

Subgroup Hierarchy::lay_parts(std::span<const topology::Domain* const> parts, bool has_root) {
  if (parts.size() == 1) return lay(*parts.front(), has_root);
  const size_t width = layout_ == HierarchyKind::kNarrowGraph ? narrow_width(parts.size()) : parts.size();
  subgroups_.resize(subgroups_.size() + width);
  const std::span groups = std::span(subgroups_).last(width);
  for (size_t index = 0; index < width; ++index) {
    const size_t first = parts.size() * index / width;
    const size_t end = parts.size() * (index + 1) / width;
    groups[index] = lay_parts(parts.subspan(first, end - first), has_root && index == 0);
  }
  return {groups.front().begin, groups.back().end, groups};
}

std::vector<Hierarchy::LevelPosition> levels_to(const Subgroup& top, int member) {
  std::vector<Hierarchy::LevelPosition> levels;
  for (const Subgroup* subgroup = &top; !subgroup->is_member(); subgroup = &levels.back().own_part()) {
    levels.push_back({subgroup, subgroup->index_of_part_with(member)});
  }
  return levels;
}

}  // namespace hccl::algo
