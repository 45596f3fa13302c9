#include "algorithms/recipes/common/tiers.h"

#include <algorithm>
#include <map>

namespace hccl::algo {
namespace {

using enum Buffer;

// The most parts that a subgroup has at each depth.
void find_widths(const Subgroup& subgroup, size_t depth, std::vector<int>& widths) {
  if (subgroup.is_member()) return;
  widths.resize(std::max(widths.size(), depth + 1));
  widths[depth] = std::max(widths[depth], subgroup.width());
  for (const Subgroup& part : subgroup.parts) find_widths(part, depth + 1, widths);
}

std::vector<int> widths_of(const Subgroup& top) {
  std::vector<int> widths;
  find_widths(top, 0, widths);
  return widths;
}

struct PieceCount {
  int member;
  int pieces;
};

// `counts` may name a member several times.
int max_held(const Subgroup& subgroup, std::span<const PieceCount> counts) {
  std::vector<int> loads(static_cast<size_t>(subgroup.size()));
  for (const auto& [member, pieces] : counts) {
    loads[static_cast<size_t>(subgroup.delegate(member) - subgroup.begin)] += pieces;
  }
  std::vector<PieceCount> held;
  for (int member = subgroup.begin; const int load : loads) {
    if (load > 0) held.push_back({member, load});
    ++member;
  }
  int most = std::ranges::max(loads);
  for (const Subgroup& part : subgroup.parts) {
    if (!part.is_member()) most = std::max(most, max_held(part, held));
  }
  return most;
}

}  // namespace

Tiers::Tiers(const RankGroup& g, const Subgroup& top, std::vector<int> owners) {
  std::vector<int>& holders = owners;
  for (const auto& [subgroup, own] : levels_to(top, g.index())) {
    const Subgroup& own_part = subgroup->part(own);
    Tier& tier = tiers_.emplace_back();
    tier.is_alone_in_part = own_part.is_member();

    // Both lists start with the next part, so that the parts do not all address the same one first.
    std::map<int, std::vector<int>> pieces_by_distance;
    for (int piece = 0; int& holder : holders) {
      const int delegate = own_part.delegate(holder);
      if (delegate == g.index()) pieces_by_distance[(holder - delegate + g.size()) % g.size()].push_back(piece);
      holder = delegate;
      ++piece;
    }
    for (auto& [distance, pieces] : pieces_by_distance) {
      if (distance == 0) {
        tier.pieces = std::move(pieces);
      } else {
        tier.holders.push_back({g.ahead(distance), std::move(pieces)});
      }
    }
    for (int turn = 1; turn < subgroup->width(); ++turn) {
      const Subgroup& part = subgroup->part((own + turn) % subgroup->width());
      tier.delegates.push_back(
          {g[part.delegate(g.index())], part.is_member() ? ValueKind::kInput : ValueKind::kPartial});
    }
  }
}

void Tiers::add_reduce_phase(Schedule& s) const {
  for (int lag = 0; lag < levels(); ++lag) {
    const Tier& tier = tiers_[static_cast<size_t>(levels() - 1 - lag)];
    const Buffer held = tier.is_alone_in_part ? kInput : kScratch;
    for (const PeerPieces& holder : tier.holders) {
      s.add({.parts = parts_of(holder.pieces, held, kNone), .to = {holder.rank}, .lag = lag});
    }
    if (tier.pieces.empty()) continue;
    s.add({.from = {tier.delegates.rbegin(), tier.delegates.rend()},
           .parts = parts_of(tier.pieces, held, lag + 1 == levels() ? kOutput : kScratch),
           .lag = lag + 1});
  }
}

void Tiers::add_broadcast_phase(Schedule& s, int lag) const {
  // All of a rank's fan-outs share the slots of one link. Each keeps one filled, and the rank needs one more free slot
  // to make progress.
  constexpr int kLevelsThatFanOut = topology::kLinkSlots - 1;
  for (int depth = 0; depth < levels(); ++depth) {
    const Tier& tier = tiers_[static_cast<size_t>(depth)];
    const bool fans_out = levels() - depth <= kLevelsThatFanOut;
    for (size_t turn = 0; turn < tier.delegates.size() && !tier.pieces.empty(); ++turn) {
      if (turn == 0 || !fans_out) s.add({.parts = parts_of(tier.pieces, kOutput, kNone), .lag = lag + depth});
      s.steps.back().to.push_back(tier.delegates[turn].peer);
    }
    for (size_t turn = tier.holders.size(); turn > 0; --turn) {
      const PeerPieces& holder = tier.holders[turn - 1];
      s.add({.from = {{holder.rank}}, .parts = parts_of(holder.pieces, kNone, kOutput), .lag = lag + depth + 1});
    }
  }
}

// A piece for each member of the lowest levels. More would only make messages short: the levels above carry so little
// that it hardly matters how evenly they share it.
int pieces_for(const Subgroup& top) {
  constexpr int kEnough = 64;
  constexpr int kMaxTieredPieces = 256;  // an element of each fits in half of the shortest slot
  int pieces = 1;
  for (std::vector<int> widths = widths_of(top); !widths.empty(); widths.pop_back()) {
    if (pieces >= kEnough || pieces * widths.back() > kMaxTieredPieces) break;
    pieces *= widths.back();
  }
  return pieces;
}

// A piece's number is read as digits, the lowest for the lowest level. Where the digits run out, the next level starts
// again with the lowest, so that any two neighbouring levels still choose independently.
std::vector<int> spread_owners(const Subgroup& top, int pieces) {
  const std::vector<int> widths = widths_of(top);
  std::vector<int> periods(widths.size());
  bool has_run_out = false;
  size_t product = 1;
  for (size_t left = widths.size(); left > 0; --left) {
    const size_t depth = left - 1;
    product *= static_cast<size_t>(widths[depth]);
    const bool takes_the_rest = product >= static_cast<size_t>(pieces) || (depth == 0 && !has_run_out);
    periods[depth] = takes_the_rest ? pieces : static_cast<int>(product);
    if (takes_the_rest) product = 1;
    has_run_out |= takes_the_rest;
  }

  std::vector<int> owners;
  for (int piece = 0; piece < pieces; ++piece) {
    const Subgroup* subgroup = &top;
    for (auto period = periods.begin(); !subgroup->is_member(); ++period) {
      subgroup = &subgroup->part(piece % *period * subgroup->width() / *period);
    }
    owners.push_back(subgroup->begin);
  }
  return owners;
}

int max_pieces_held(const Subgroup& top, std::span<const int> owners) {
  std::vector<PieceCount> counts;
  for (const int owner : owners) counts.push_back({owner, 1});
  return max_held(top, counts);
}

}  // namespace hccl::algo
