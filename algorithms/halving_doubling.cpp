// Recursive halving and doubling on a core of 2^k members. Each member beyond the core hands its work to a core
// member first, and gets its result at the end. The group's order is the ranks', so piece i belongs to member i.
#include <bit>

#include "algorithms/algorithm.h"

namespace hccl {
namespace {

using enum Buffer;

struct Cube {
  Cube(const Group& g, int piece_count)
      : me(g.index()),
        core(static_cast<int>(std::bit_floor(static_cast<unsigned>(g.size())))),
        extras(g.size() - core),
        pieces(piece_count) {}

  bool is_extra() const { return me >= core; }
  bool has_extra(int member) const { return member < extras; }
  int twin() const { return me ^ core; }

  // The pieces of the `span` core members around `member`, with those of their extras.
  std::vector<int> block(int member, int span) const {
    std::vector<int> found;
    for (int piece = 0; piece < pieces; ++piece) {
      if (piece % core / span == member / span) found.push_back(piece);
    }
    return found;
  }
  std::vector<int> all() const { return block(0, core); }

  int me, core, extras, pieces;
};

// Leaves each core member's own block summed in `last`.
void halve(Schedule& s, const Group& g, const Cube& c, Buffer last) {
  if (c.is_extra()) return s.add({.parts = parts_of(c.all(), kInput, kNone), .to = {g[c.twin()]}});
  if (c.has_extra(c.me)) s.add({.from = {{g[c.twin()], Form::kInput}}, .parts = parts_of(c.all(), kInput, kScratch)});
  for (int span = c.core / 2; span >= 1; span /= 2) {
    const int partner = c.me ^ span;
    const auto held_by = [&](int member) { return span == c.core / 2 && !c.has_extra(member) ? kInput : kScratch; };
    s.add({.parts = parts_of(c.block(partner, span), held_by(c.me), kNone), .to = {g[partner]}});
    s.add({.from = {{g[partner], form_of(held_by(partner))}},
           .parts = parts_of(c.block(c.me, span), held_by(c.me), span == 1 ? last : kScratch)});
  }
}

// Spreads the core members' blocks of the output, and hands `extra_lacks` to the extra member.
void double_up(Schedule& s, const Group& g, const Cube& c, const std::vector<int>& extra_lacks) {
  if (c.is_extra()) return s.add({.from = {{g[c.twin()]}}, .parts = parts_of(extra_lacks, kNone, kOutput)});
  for (int span = 1; span < c.core; span *= 2) {
    const int partner = c.me ^ span;
    s.add({.parts = parts_of(c.block(c.me, span), kOutput, kNone), .to = {g[partner]}});
    s.add({.from = {{g[partner]}}, .parts = parts_of(c.block(partner, span), kNone, kOutput)});
  }
  if (c.has_extra(c.me)) s.add({.parts = parts_of(extra_lacks, kOutput, kNone), .to = {g[c.twin()]}});
}

Cube lay_out(Schedule& s, const Group& g) {
  const Cube c(g, s.pieces);
  s.bundle = c.extras > 0 ? s.pieces : s.pieces / 2;
  return c;
}

void all_reduce(Schedule& s, const Group& g) {
  s.pieces = Cube(g, 0).core;
  const Cube c = lay_out(s, g);
  halve(s, g, c, kOutput);
  double_up(s, g, c, c.all());
}

void reduce_scatter(Schedule& s, const Group& g) {
  const Cube c = lay_out(s, g);
  halve(s, g, c, c.has_extra(c.me) ? kScratch : kOutput);
  if (c.is_extra()) s.add({.from = {{g[c.twin()]}}, .parts = {{c.me, kNone, kOutput}}});
  if (c.has_extra(c.me)) {
    s.add({.parts = {{c.twin(), kScratch}}, .to = {g[c.twin()]}, .finishes = true});
    s.add({.parts = {{c.me, kScratch, kOutput}}});
  }
}

void all_gather(Schedule& s, const Group& g) {
  const Cube c = lay_out(s, g);
  s.add({.parts = {{c.me, kInput, kOutput}}, .to = c.is_extra() ? std::vector{g[c.twin()]} : std::vector<int>{}});
  if (c.has_extra(c.me)) s.add({.from = {{g[c.twin()]}}, .parts = {{c.twin(), kNone, kOutput}}});
  std::vector<int> extra_lacks = c.all();
  std::erase(extra_lacks, c.me | c.core);
  double_up(s, g, c, extra_lacks);
}

bool is_cube(int n) { return std::has_single_bit(static_cast<unsigned>(n)); }

constexpr auto kRecipes = std::to_array<Recipe>({
    {Collective::kAllReduce, all_reduce, [](int n) { return others_shares_twice(n) + (is_cube(n) ? 0 : 1); }},
    {Collective::kReduceScatter, reduce_scatter, [](int n) { return is_cube(n) ? others_shares(n) : 1; }},
    // A member with an extra sends it everything, and in the doubling its blocks may hold two pieces for each member.
    {Collective::kAllGather, all_gather, [](int n) { return others_shares(n) * (is_cube(n) ? 1 : 2.5); }},
});

}  // namespace

const Algorithm kHalvingDoubling{.name = "rhd", .family = "rhd", .recipes = kRecipes};

}  // namespace hccl
