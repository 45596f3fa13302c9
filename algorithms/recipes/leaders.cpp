// The hierarchical algorithm for short messages: the first member of each subgroup leads it, and talks to the leaders
// of its parts. That is one hop for each level, and few messages.
#include <array>

#include "algorithms/recipes/common/tree.h"
#include "algorithms/schedule/algorithm.h"

namespace hccl::algo {
namespace {

using enum Buffer;

int first_part(int /*index*/, int /*count*/) { return 0; }

void reduce(Schedule& s, const RankGroup& g) { s.add(TreeNode(g, first_part).reduce(0)); }
void broadcast(Schedule& s, const RankGroup& g) { s.add(TreeNode(g, first_part).broadcast(0)); }

// The leaders of the top's parts exchange their partial sums and each adds them all up, so the data crosses the slowest
// level once, not twice.
void all_reduce(Schedule& s, const RankGroup& g) {
  const Subgroup& top = g.hierarchy().top();
  const int own = top.index_of_part_with(g.index());
  const TreeNode node(g, top.part(own), first_part);
  if (node.parent) {
    s.add(node.reduce(0));
    return s.add(node.broadcast(0, 2 * node.depth + 1));
  }

  const bool is_alone = node.children.empty();
  Step offer{.from = node.reduce(0).from, .parts = {{0, kInput, is_alone ? kNone : kScratch}}};
  Step sum{.parts = {{0, is_alone ? kInput : kScratch, kOutput}}, .to = node.broadcast(0).to, .lag = 1};
  for (int turn = 1; turn < top.width(); ++turn) {
    const Subgroup& behind = top.part((own + top.width() - turn) % top.width());
    offer.to.push_back(g[top.part((own + turn) % top.width()).begin]);
    sum.from.push_back({g[behind.begin], behind.is_member() ? ValueKind::kInput : ValueKind::kPartial});
  }
  s.add(offer);
  s.add(sum);
}

constexpr auto kRecipes = std::to_array<Recipe>({
    {Collective::kAllReduce, all_reduce, once_to_each},
    {Collective::kReduce, reduce, whole_buffer},
    {Collective::kBroadcast, broadcast, once_to_each},
});

}  // namespace

const Algorithm kLeaders{.name = "leaders",
                         .family = "hierarchical",
                         .recipes = kRecipes,
                         .layout = HierarchyKind::kNarrowGraph,
                         .repeats_sums = true,
                         .is_worth_trying = suits_a_hierarchy};

}  // namespace hccl::algo
