#include "algorithms/recipes/common/hierarchical_alltoall.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace hccl::algo {
namespace {

using enum Buffer;

// One member's piece for another. Messages list them by receiver, then by sender.
struct RoutedPiece {
  int receiver;
  int sender;
  Part place;  // where this rank holds it
};

// A message from a part holds each of its members' pieces for the receivers that two delegates have in common.
int max_pieces_per_message(const RankGroup& g) {
  int most = 1;
  for (const Subgroup& subgroup : g.hierarchy().subgroups()) {
    for (const Subgroup& part : subgroup.parts) {
      const int period = std::lcm(part.size(), subgroup.size());
      most = std::max(most, part.size() * ((g.size() + period - 1) / period));
    }
  }
  return most;
}

// Where a part's size does not divide its subgroup's, pieces move inside the part too, over links that a lower level
// uses.
int max_uneven_levels(const Subgroup& subgroup) {
  int most = 0;
  for (const Subgroup& part : subgroup.parts) {
    most = std::max(most, max_uneven_levels(part) + (subgroup.size() % part.size() == 0 ? 0 : 1));
  }
  return most;
}

// When levels overlap, a link holds one message for each level that uses it, and needs one more free slot to make
// progress. The top level does not count: a part's pieces for its own members have arrived by then.
bool has_slots_to_overlap_levels(const Subgroup& top) {
  return std::ranges::all_of(top.parts,
                             [](const Subgroup& part) { return 1 + max_uneven_levels(part) < topology::kLinkSlots; });
}

class HierarchicalAllToAll {
 public:
  HierarchicalAllToAll(Schedule& s, const RankGroup& g) : s_(s), g_(g), next_scratch_piece_(s.pieces) {
    for (int member = 0; member < g.size(); ++member) {
      if (member != g.index()) held_.push_back({member, g.index(), {g[member], kInput}});
    }
  }

  void send(const Subgroup& subgroup, int lag) {
    std::map<int, std::vector<Part>> parts_by_distance;
    std::vector<RoutedPiece> kept;
    for (const RoutedPiece& piece : held_) {
      const int distance = (subgroup.delegate(piece.receiver) - g_.index() + g_.size()) % g_.size();
      if (distance == 0) {
        kept.push_back(piece);
      } else {
        parts_by_distance[distance].push_back(piece.place);
      }
    }
    held_ = std::move(kept);
    for (auto& [distance, parts] : parts_by_distance) {
      s_.add({.parts = std::move(parts), .to = {g_.ahead(distance)}, .lag = lag});
    }
  }

  // In an in-place call, a piece for this rank overwrites no live input: send() of the same level has already sent it.
  void receive(const Subgroup& subgroup, int lag) {
    std::map<int, std::vector<Part>> parts_by_distance;
    for (int receiver = g_.index() % subgroup.size(); receiver < g_.size(); receiver += subgroup.size()) {
      for (const Subgroup& part : subgroup.parts) {
        if (part.delegate(receiver) == g_.index()) continue;
        std::vector<Part>& parts = parts_by_distance[(g_.index() - part.delegate(receiver) + g_.size()) % g_.size()];
        for (int sender = part.begin; sender < part.end; ++sender) parts.push_back(take(sender, receiver));
      }
    }
    std::ranges::sort(held_, {}, [](const RoutedPiece& piece) { return std::pair(piece.receiver, piece.sender); });
    for (auto& [distance, parts] : parts_by_distance) {
      s_.add({.from = {{g_.behind(distance)}}, .parts = std::move(parts), .lag = lag});
    }
  }

 private:
  Part take(int sender, int receiver) {
    if (receiver == g_.index()) return {g_[sender], kNone, kOutput};
    const int piece = next_scratch_piece_++;
    held_.push_back({receiver, sender, {piece, kScratch}});
    return {piece, kNone, kScratch};
  }

  Schedule& s_;
  const RankGroup& g_;
  std::vector<RoutedPiece> held_;
  int next_scratch_piece_;
};

}  // namespace

void hierarchical_all_to_all(Schedule& s, const RankGroup& g) {
  s.bundle = max_pieces_per_message(g);
  s.add({.parts = {{g.self(), kInput, kOutput}}});
  HierarchicalAllToAll builder(s, g);
  std::vector<Hierarchy::LevelPosition> levels = levels_to(g.hierarchy().top(), g.index());
  const int gap = has_slots_to_overlap_levels(g.hierarchy().top()) ? 1 : 0;
  for (int lag = 0; !levels.empty(); lag += gap) {
    builder.send(*levels.back().subgroup, lag);
    builder.receive(*levels.back().subgroup, lag + gap);
    levels.pop_back();
  }
}

}  // namespace hccl::algo
