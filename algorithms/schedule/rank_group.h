#pragma once

#include <algorithm>
#include <cassert>
#include <span>
#include <vector>

#include "algorithms/schedule/hierarchy.h"

namespace hccl::algo {

// The ranks that run an algorithm, in the hierarchy's order, as one of them sees it. Member 0 is the root.
class RankGroup {
 public:
  RankGroup(const Hierarchy& hierarchy, int self)
      : hierarchy_(hierarchy),
        ranks_(hierarchy.ranks()),
        index_(static_cast<int>(std::ranges::find(ranks_, self) - ranks_.begin())) {
    assert(index_ < size());
  }

  const Hierarchy& hierarchy() const { return hierarchy_; }
  int size() const { return static_cast<int>(ranks_.size()); }
  int index() const { return index_; }
  bool is_root() const { return index_ == 0; }

  // The rank of a member. Indices wrap.
  int operator[](int index) const { return ranks_[static_cast<size_t>((index % size() + size()) % size())]; }
  int self() const { return (*this)[index_]; }
  int root() const { return (*this)[0]; }
  int ahead(int distance) const { return (*this)[index_ + distance]; }
  int behind(int distance) const { return (*this)[index_ - distance]; }

  // The other ranks, starting with the next member, so that the members do not all address the same peer first.
  std::vector<int> others() const {
    std::vector<int> ranks;
    for (int distance = 1; distance < size(); ++distance) ranks.push_back(ahead(distance));
    return ranks;
  }

 private:
  const Hierarchy& hierarchy_;
  std::span<const int> ranks_;
  int index_;
};

}  // namespace hccl::algo
