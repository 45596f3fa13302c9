#include "algorithms/schedule/algorithm.h"

#include <array>

#include "algorithms/custom/recorded_schedules.h"

namespace hccl::algo {

const Recipe* Algorithm::recipe_for(Collective collective) const {
  if (collective == Collective::kAllToAllV && relays_pieces) return nullptr;
  const auto found = std::ranges::find(recipes, info(collective).pattern, &Recipe::collective);
  return found == recipes.end() ? nullptr : &*found;
}

bool Algorithm::runs(Collective collective) const {
  return recipe_for(collective) && (!recorded || recorded->has_schedules_for(info(collective).pattern));
}

std::span<const Algorithm* const> algorithms() {
  static constexpr std::array kAll{&kMeshOneShot, &kMeshTwoShot,     &kRing,     &kBinomialTree,
                                   &kDoubleTree,  &kHalvingDoubling, &kPairwise, &kBruck,
                                   &kCirculant,   &kTiered,          &kLeaders,  &kRankRing};
  return kAll;
}

Schedule make_schedule(const Algorithm& algorithm, Collective collective, const topology::Graph& graph, int rank,
                       int root) {
  const int ranks = graph.ranks();
  Schedule schedule{.pieces = is_cut_freely(collective) ? 1 : ranks};
  if (ranks == 1) {
    schedule.add({.parts = {{0, Buffer::kInput, Buffer::kOutput}}});
  } else if (algorithm.recorded) {
    schedule = algorithm.recorded->schedule(info(collective).pattern, rank, root);
  } else {
    const Hierarchy hierarchy(graph, root, algorithm.layout);
    algorithm.recipe_for(collective)->write(schedule, RankGroup(hierarchy, rank));
  }
  return schedule;
}

Schedule make_transfer_schedule(Collective collective, int rank, int peer) {
  if (peer == rank) return {.steps = {{.parts = {{0, Buffer::kInput, Buffer::kOutput}}}}};
  if (collective == Collective::kSend) return {.steps = {{.parts = {{0, Buffer::kInput}}, .to = {peer}}}};
  return {.steps = {{.from = {{peer}}, .parts = {{0, Buffer::kNone, Buffer::kOutput}}}}};
}

bool suits_a_mesh(Collective /*collective*/, const topology::Graph& graph) {
  return graph.ranks() <= (graph.uses_network() ? 32 : 64);
}

bool suits_flat_schedules(Collective /*collective*/, const topology::Graph& graph) { return graph.ranks() <= 256; }

// With one level, a hierarchical algorithm would only repeat the mesh. Intra-node, artificial levels gain nothing while
// the job is small enough for a mesh.
bool suits_a_hierarchy(Collective collective, const topology::Graph& graph) {
  const bool makes_up_levels = graph.uses_network() || !suits_a_mesh(collective, graph);
  return !Hierarchy(graph, 0, makes_up_levels ? HierarchyKind::kNarrowGraph : HierarchyKind::kGraph).is_flat();
}

}  // namespace hccl::algo
