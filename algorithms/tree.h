#pragma once

#include <optional>
#include <vector>

#include "algorithms/schedule.h"

namespace hccl {

// One rank's place in a tree, and the steps that move a piece along any tree.
struct TreeNode {
  struct Child {
    int rank;
    bool is_leaf;
  };

  std::optional<int> parent;
  std::vector<Child> children;

  // Sums towards the root, which writes the result.
  Step reduce(int piece) const;
  // Copies the root's input to every output.
  Step broadcast(int piece) const;
  // The two passes of an AllReduce. The root turns a sum round in its step up, and has no step down.
  Step all_reduce_up(int piece) const;
  void add_all_reduce_down(Schedule& s, int piece, int lag) const;
};

// The way down trails the way up by this many slices: as many as a link can hold while the root waits for none.
constexpr int kTreeLag = kLinkSlots - 1;

}  // namespace hccl
