// Two binary trees under member 0, each with half of the vector. The second mirrors the first, so a rank that has
// children in one is a leaf in the other: log n deep, yet no rank sends more than a ring would.
#include "algorithms/algorithm.h"
#include "algorithms/tree.h"

namespace hccl {
namespace {

// A heap on members 1 to n - 1, whose top is the only child of member 0.
TreeNode node(const Group& g, int tree) {
  const auto rank_at = [&](int position) { return g[tree == 0 ? position : -position]; };
  const int position = tree == 0 || g.is_root() ? g.index() : g.size() - g.index();
  TreeNode node;
  if (position > 0) node.parent = rank_at(position / 2);
  for (const int child : {2 * position, 2 * position + 1}) {
    if (child > 0 && child < g.size()) node.children.push_back({rank_at(child), 2 * child >= g.size()});
  }
  return node;
}

void all_reduce(Schedule& s, const Group& g) {
  s.pieces = 2;
  for (const int tree : {0, 1}) s.add(node(g, tree).all_reduce_up(tree));
  for (const int tree : {0, 1}) node(g, tree).add_all_reduce_down(s, tree, kTreeLag / 2);
}

void reduce(Schedule& s, const Group& g) {
  s.pieces = 2;
  for (const int tree : {0, 1}) s.add(node(g, tree).reduce(tree));
}

void broadcast(Schedule& s, const Group& g) {
  s.pieces = 2;
  for (const int tree : {0, 1}) s.add(node(g, tree).broadcast(tree));
}

constexpr auto kRecipes = std::to_array<Recipe>({
    {Collective::kAllReduce, all_reduce, [](int) { return 2.0; }},
    {Collective::kReduce, reduce, whole_buffer},
    {Collective::kBroadcast, broadcast, whole_buffer},
});

}  // namespace

const Algorithm kDoubleTree{.name = "doubletree", .family = "tree", .recipes = kRecipes};

}  // namespace hccl
