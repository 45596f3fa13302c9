// Each rank talks to its two neighbours only. Pieces follow each other round the ring, so all links are busy at once.
// Each domain has consecutive members, so the ring enters and leaves it once.
#include "algorithms/schedule/algorithm.h"

namespace hccl::algo {
namespace {

using enum Buffer;

// The first hop carries one rank's input, and the later ones a sum.
Source running_sum(const RankGroup& g, int hop) {
  return {g.behind(1), hop == 1 ? ValueKind::kInput : ValueKind::kPartial};
}

// Leaves this rank's own piece finished, and sends it to `then_to`.
void reduce_around(Schedule& s, const RankGroup& g, std::vector<int> then_to) {
  const int last = g.size() - 1;
  s.add({.parts = {{g.behind(1), kInput}}, .to = {g.ahead(1)}});
  for (int hop = 1; hop < last; ++hop) {
    s.add({.from = {running_sum(g, hop)}, .parts = {{g.behind(hop + 1), kInput}}, .to = {g.ahead(1)}});
  }
  s.add({.from = {running_sum(g, last)}, .parts = {{g.self(), kInput, kOutput}}, .to = std::move(then_to)});
}

void pass_around(Schedule& s, const RankGroup& g) {
  for (int hop = 1; hop < g.size(); ++hop) {
    Step step{.from = {{g.behind(1)}}, .parts = {{g.behind(hop), kNone, kOutput}}};
    if (hop < g.size() - 1) step.to = {g.ahead(1)};
    s.add(step);
  }
}

void all_reduce(Schedule& s, const RankGroup& g) {
  s.pieces = g.size();
  reduce_around(s, g, {g.ahead(1)});
  pass_around(s, g);
}

void reduce_scatter(Schedule& s, const RankGroup& g) { reduce_around(s, g, {}); }

void all_gather(Schedule& s, const RankGroup& g) {
  s.add({.parts = {{g.self(), kInput, kOutput}}, .to = {g.ahead(1)}});
  pass_around(s, g);
}

// A chain that starts at the root.
void broadcast(Schedule& s, const RankGroup& g) {
  Step step{.parts = {{0, g.is_root() ? kInput : kNone, kOutput}}};
  if (!g.is_root()) step.from = {{g.behind(1)}};
  if (g.ahead(1) != g.root()) step.to = {g.ahead(1)};
  s.add(step);
}

// A chain that ends at the root.
void reduce(Schedule& s, const RankGroup& g) {
  const int hop = g.is_root() ? g.size() - 1 : g.index() - 1;
  Step step{.parts = {{0, kInput, g.is_root() ? kOutput : kNone}}};
  if (hop > 0) step.from = {running_sum(g, hop)};
  if (!g.is_root()) step.to = {g.ahead(1)};
  s.add(step);
}

// A chain is one step on each rank, however long it is. A long ring takes more planning than all the others together,
// and moves no fewer bytes than a hierarchy, but only it shares out the sums of a lopsided ReduceScatterV.
bool is_worth_trying(Collective collective, const topology::Graph& graph) {
  if (collective == Collective::kReduceScatterV) return suits_flat_schedules(collective, graph);
  return info(collective).has_root || graph.ranks() <= 64;
}

constexpr auto kRecipes = std::to_array<Recipe>({
    {Collective::kAllReduce, all_reduce, others_shares_twice},
    {Collective::kReduceScatter, reduce_scatter, others_shares},
    {Collective::kAllGather, all_gather, others_shares},
    {Collective::kBroadcast, broadcast, whole_buffer},
    {Collective::kReduce, reduce, whole_buffer},
});

}  // namespace

const Algorithm kRing{.name = "ring", .family = "ring", .recipes = kRecipes, .is_worth_trying = is_worth_trying};

// The ring in rank order: a baseline that shows what the topology-aware order gains.
const Algorithm kRankRing{.name = "rankring",
                          .family = "rankring",
                          .recipes = kRecipes,
                          .layout = HierarchyKind::kRankOrder,
                          .is_worth_trying = [](Collective, const topology::Graph&) { return false; }};

}  // namespace hccl::algo
