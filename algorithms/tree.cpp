#include "algorithms/tree.h"

namespace hccl {

using enum Buffer;

Step TreeNode::reduce(int piece) const {
  Step step{.parts = {{piece, kInput, parent ? kNone : kOutput}}};
  for (const Child& child : children) step.from.push_back({child.rank, child.is_leaf ? Form::kInput : Form::kPartial});
  if (parent) step.to = {*parent};
  return step;
}

Step TreeNode::broadcast(int piece) const {
  Step step{.parts = {{piece, parent ? kNone : kInput, kOutput}}};
  if (parent) step.from = {{*parent}};
  for (const Child& child : children) step.to.push_back(child.rank);
  return step;
}

Step TreeNode::all_reduce_up(int piece) const {
  Step step = reduce(piece);
  if (!parent) step.to = broadcast(piece).to;
  return step;
}

void TreeNode::add_all_reduce_down(Schedule& s, int piece, int lag) const {
  if (!parent) return;
  s.add(broadcast(piece));
  s.steps.back().lag = lag;
}

}  // namespace hccl
