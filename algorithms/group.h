#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace hccl {

// The ranks that run an algorithm, in order, as one of them sees it. Member 0 is the root, if there is one.
class Group {
 public:
  Group(std::vector<int> ranks, int self)
      : ranks_(std::move(ranks)), index_(static_cast<int>(std::ranges::find(ranks_, self) - ranks_.begin())) {}

  static Group world(int size, int self, int root) {
    std::vector<int> ranks(static_cast<size_t>(size));
    std::iota(ranks.begin(), ranks.end(), 0);
    std::rotate(ranks.begin(), ranks.begin() + root, ranks.end());
    return {std::move(ranks), self};
  }

  int size() const { return static_cast<int>(ranks_.size()); }
  int index() const { return index_; }
  bool is_root() const { return index_ == 0; }

  // The rank of a member. Indices wrap.
  int operator[](int index) const { return ranks_[static_cast<size_t>((index % size() + size()) % size())]; }
  int self() const { return (*this)[index_]; }
  int root() const { return (*this)[0]; }
  int ahead(int distance) const { return (*this)[index_ + distance]; }
  int behind(int distance) const { return (*this)[index_ - distance]; }

  // Starting with the next member, so that the members do not all turn to the same one first.
  std::vector<int> others() const {
    std::vector<int> ranks;
    for (int distance = 1; distance < size(); ++distance) ranks.push_back(ahead(distance));
    return ranks;
  }

 private:
  std::vector<int> ranks_;
  int index_;
};

}  // namespace hccl
