// A member's parent is its index without the lowest set bit, so a subtree is a run of indices and the depth is log n.
#include <bit>

#include "algorithms/algorithm.h"
#include "algorithms/tree.h"

namespace hccl {
namespace {

using enum Buffer;

int subtree_size(const Group& g, int index) {
  return index == 0 ? g.size() : std::min(index & -index, g.size() - index);
}

std::vector<int> subtree(const Group& g, int index) {
  std::vector<int> ranks;
  for (int k = 0; k < subtree_size(g, index); ++k) ranks.push_back(g[index + k]);
  return ranks;
}

// Smallest subtree first.
std::vector<int> child_indices(const Group& g) {
  std::vector<int> indices;
  for (int bit = 1; bit < subtree_size(g, g.index()); bit *= 2) indices.push_back(g.index() + bit);
  return indices;
}

TreeNode node(const Group& g) {
  TreeNode node;
  if (!g.is_root()) node.parent = g[g.index() & (g.index() - 1)];
  for (const int child : child_indices(g)) node.children.push_back({g[child], subtree_size(g, child) == 1});
  return node;
}

void reduce(Schedule& s, const Group& g) { s.add(node(g).reduce(0)); }
void broadcast(Schedule& s, const Group& g) { s.add(node(g).broadcast(0)); }

void all_reduce(Schedule& s, const Group& g) {
  s.add(node(g).all_reduce_up(0));
  node(g).add_all_reduce_down(s, 0, kTreeLag);
}

void gather(Schedule& s, const Group& g) {
  s.bundle = g.size() / 2;
  for (const int child : child_indices(g)) {
    s.add({.from = {{g[child]}}, .parts = parts_of(subtree(g, child), kNone, g.is_root() ? kOutput : kScratch)});
  }
  if (g.is_root()) return s.add({.parts = {{g.self(), kInput, kOutput}}});
  std::vector<Part> parts = parts_of(subtree(g, g.index()), kScratch, kNone);
  parts.front().read = kInput;
  s.add({.parts = parts, .to = {*node(g).parent}});
}

void scatter(Schedule& s, const Group& g) {
  s.bundle = g.size() / 2;
  if (!g.is_root()) {
    std::vector<Part> parts = parts_of(subtree(g, g.index()), kNone, kScratch);
    parts.front().write = kOutput;
    s.add({.from = {{*node(g).parent}}, .parts = parts});
  }
  std::vector<int> largest_first = child_indices(g);
  std::ranges::reverse(largest_first);
  for (const int child : largest_first) {
    s.add({.parts = parts_of(subtree(g, child), g.is_root() ? kInput : kScratch, kNone), .to = {g[child]}});
  }
  if (g.is_root()) s.add({.parts = {{g.self(), kInput, kOutput}}});
}

double once_for_each_level(int n) { return static_cast<double>(std::bit_width(static_cast<unsigned>(n - 1))); }

constexpr auto kRecipes = std::to_array<Recipe>({
    {Collective::kAllReduce, all_reduce, once_for_each_level},
    {Collective::kReduce, reduce, whole_buffer},
    {Collective::kBroadcast, broadcast, once_for_each_level},
    {Collective::kGather, gather, others_shares},
    {Collective::kScatter, scatter, others_shares},
});

}  // namespace

const Algorithm kBinomialTree{.name = "binomial", .family = "tree", .recipes = kRecipes};

}  // namespace hccl
