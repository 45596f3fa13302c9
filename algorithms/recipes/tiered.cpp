// The hierarchical algorithm for long messages: a two-shot mesh on every level, so that each piece crosses each link
// of the graph no more often than it must, and all ranks share the work.
#include <algorithm>
#include <array>
#include <map>

#include "algorithms/recipes/common/hierarchical_alltoall.h"
#include "algorithms/recipes/common/tiers.h"
#include "algorithms/schedule/algorithm.h"

namespace hccl::algo {
namespace {

using enum Buffer;

Tiers lay_out(Schedule& s, const RankGroup& g, std::vector<int> owners) {
  s.pieces = static_cast<int>(owners.size());
  s.bundle = max_pieces_held(g.hierarchy().top(), owners);
  return {g, g.hierarchy().top(), std::move(owners)};
}

std::vector<int> member_of_each_rank(const RankGroup& g) {
  std::vector<int> members(static_cast<size_t>(g.size()));
  for (int member = 0; member < g.size(); ++member) members[static_cast<size_t>(g[member])] = member;
  return members;
}

void all_reduce(Schedule& s, const RankGroup& g) {
  const Subgroup& top = g.hierarchy().top();
  const Tiers tiers = lay_out(s, g, spread_owners(top, pieces_for(top)));
  tiers.add_reduce_phase(s);
  tiers.add_broadcast_phase(s, tiers.levels());
}

void reduce_scatter(Schedule& s, const RankGroup& g) { lay_out(s, g, member_of_each_rank(g)).add_reduce_phase(s); }

void all_gather(Schedule& s, const RankGroup& g) {
  s.add({.parts = {{g.self(), kInput, kOutput}}});
  lay_out(s, g, member_of_each_rank(g)).add_broadcast_phase(s, 0);
}

// What each subgroup around the root holds besides the root's own part, from the nearest out.
std::vector<Subgroup> shells_around_root(const RankGroup& g) {
  std::vector<Subgroup> shells;
  for (const auto& [subgroup, root_index] : levels_to(g.hierarchy().top(), 0)) {
    shells.push_back(subgroup->width() == 2
                         ? subgroup->part(1)
                         : Subgroup{subgroup->part(1).begin, subgroup->end, subgroup->parts.subspan(1)});
  }
  std::ranges::reverse(shells);
  return shells;
}

// Adds this rank's steps for moving each piece p from member senders[p] to member receivers[p].
void hand_over(Schedule& s, const RankGroup& g, std::span<const int> senders, std::span<const int> receivers) {
  std::map<int, Step> steps;  // by peer
  for (size_t index = 0; index < senders.size(); ++index) {
    const auto piece = static_cast<int>(index);
    if (senders[index] == g.index()) {
      Step& send = steps[receivers[index]];
      send.to = {g[receivers[index]]};
      send.parts.push_back(g.is_root() ? Part{piece, kInput, kOutput} : Part{piece, kOutput});
    } else if (receivers[index] == g.index()) {
      Step& receive = steps[senders[index]];
      receive.from = {{g[senders[index]]}};
      receive.parts.push_back({piece, kNone, kOutput});
    }
  }
  for (auto& [peer, step] : steps) s.add(std::move(step));
}

// The root scatters the vector over the nearest shell. Each shell's owners pass their pieces to the next one's, and
// broadcast them within their own shell. So the vector leaves the root, and each subgroup around it, only once.
void broadcast(Schedule& s, const RankGroup& g) {
  const std::vector<Subgroup> shells = shells_around_root(g);
  s.pieces = pieces_for(*std::ranges::max_element(shells, {}, &Subgroup::size));
  std::vector<int> senders(static_cast<size_t>(s.pieces), 0);
  for (const Subgroup& shell : shells) {
    std::vector<int> owners = spread_owners(shell, s.pieces);
    s.bundle = std::max(s.bundle, max_pieces_held(shell, owners));
    hand_over(s, g, senders, owners);
    senders = std::move(owners);
  }
  if (g.is_root()) return;
  const Subgroup& own = *std::ranges::upper_bound(shells, g.index(), {}, &Subgroup::end);
  Tiers(g, own, spread_owners(own, s.pieces)).add_broadcast_phase(s, 0);
}

constexpr auto kRecipes = std::to_array<Recipe>({
    {Collective::kAllReduce, all_reduce, others_shares_twice},
    {Collective::kReduceScatter, reduce_scatter, others_shares},
    {Collective::kAllGather, all_gather, others_shares},
    {Collective::kBroadcast, broadcast, whole_buffer},
    {Collective::kAllToAll, hierarchical_all_to_all, others_shares},
});

}  // namespace

const Algorithm kTiered{.name = "tiered",
                        .family = "hierarchical",
                        .recipes = kRecipes,
                        .layout = HierarchyKind::kNarrowGraph,
                        .relays_pieces = true,
                        .is_worth_trying = suits_a_hierarchy};

}  // namespace hccl::algo
