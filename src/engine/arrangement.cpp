#include "engine/arrangement.h"

#include "engine/pack.h"

namespace hccl {
namespace {

// Whether all ranks read and write the same amounts, and so see the same conflicts if they run the same program.
bool is_symmetric(const Call& call) {
  return call.collective <= Collective::kScatter && !info(call.collective).has_root;
}

bool is_same_kind(const Call& one, const Call& other) {
  return one.collective == other.collective && one.type == other.type && one.op == other.op && one.root == other.root;
}

// The ranks of an AlltoAllV know only their own sizes.
bool may_change_lane(const Call& call) { return call.collective < Collective::kAllToAllV; }

uint64_t digest_with(uint64_t digest, uint64_t value) { return (std::rotl(digest, 23) ^ value) * 0x9e3779b97f4a7c15; }

}  // namespace

Arrangement::Party& Arrangement::party_of(const Context* context, size_t call) {
  const auto found = std::ranges::find(parties_, context, &Party::context);
  return found != parties_.end() ? *found : parties_.emplace_back(Party{.context = context, .fence = call});
}

void Arrangement::find_conflicts(std::span<const BoundCall> calls, bool is_graph) {
  finder_.clear();
  for (size_t index = 0; index < calls.size() && calls.size() > 1; ++index) {
    const auto& [context, call] = calls[index];
    if (!is_graph && is_point_to_point(call.collective)) continue;
    finder_.add(index, is_graph ? nullptr : context, call, context->resources().rank, context->ranks());
  }
  finder_.find(conflicts_);
}

void Arrangement::arrange_group(std::span<const BoundCall> calls) {
  find_conflicts(calls, false);
  lay_out(calls, {});
}

std::vector<uint8_t> Arrangement::find_fences(std::span<const BoundCall> calls) {
  find_conflicts(calls, true);
  parties_.clear();
  std::vector<uint8_t> fences(calls.size());
  auto conflict = conflicts_.begin();
  for (size_t index = 0; index < calls.size(); ++index) {
    const auto& [context, call] = calls[index];
    Party* const party = is_point_to_point(call.collective) ? nullptr : &party_of(context, index);
    for (; conflict != conflicts_.end() && conflict->later == index; ++conflict) {
      const BoundCall& earlier = calls[conflict->earlier];
      const bool is_foreign = earlier.context != context || is_point_to_point(earlier.call.collective);
      if (!party || !is_foreign || conflict->earlier < party->fence) continue;
      party->fence = index;
      fences[index] = 1;
    }
  }
  return fences;
}

void Arrangement::arrange_graph(std::span<const BoundCall> calls, std::span<const uint8_t> fences) {
  find_conflicts(calls, true);
  lay_out(calls, fences);
}

void Arrangement::lay_out(std::span<const BoundCall> calls, std::span<const uint8_t> fences) {
  units_.clear();
  unit_of_.clear();
  waits_.clear();
  parties_.clear();
  openings_.clear();
  auto first = conflicts_.cbegin();
  for (size_t index = 0; index < calls.size(); ++index) {
    const auto last = std::find_if(first, conflicts_.cend(), [&](const Conflict& next) { return next.later != index; });
    const std::span conflicts(std::exchange(first, last), last);
    const size_t unit =
        unit_of_.emplace_back(place(calls[index], index, conflicts, !fences.empty() && fences[index] != 0));
    for (const Conflict& conflict : conflicts) {
      if (unit_of_[conflict.earlier] != unit) waits_.push_back({unit, unit_of_[conflict.earlier]});
    }
  }
  std::ranges::sort(waits_);
  waits_.erase(std::unique(waits_.begin(), waits_.end()), waits_.end());
  if (units_.size() > 1 && !parties_.empty()) choose_lanes(calls);
}

size_t Arrangement::place(const BoundCall& bound, size_t index, std::span<const Conflict> conflicts, bool is_fenced) {
  const Call& call = bound.call;
  if (is_point_to_point(call.collective)) {
    units_.push_back({.first_call = index, .calls = 1});
    return units_.size() - 1;
  }
  const Resources& resources = bound.context->resources();
  const bool is_packable = resources.fusion.packs && Pack::takes(call, resources.tuner.machine());
  // No call is moved past one whose conflicts only some ranks can see.
  std::erase_if(openings_, [&](const Opening& opening) {
    const bool stays =
        (is_symmetric(call) && is_symmetric(*opening.first)) || (is_packable && is_same_kind(call, *opening.first));
    return opening.context == bound.context && (is_fenced || !stays);
  });
  const size_t number = (is_packable ? find_pack(bound, conflicts) : std::nullopt).value_or(units_.size());
  if (number == units_.size()) {
    units_.push_back({.first_call = index});
    if (is_packable) open_pack(bound, number);
  }
  Unit& unit = units_[number];
  ++unit.calls;
  unit.bytes += may_change_lane(call) ? bytes_of(call, bound.context->ranks()) : 0;
  unit.digest = digest_with(digest_with(unit.digest, ++party_of(bound.context, index).placed), call.count);
  return number;
}

// The earliest with room. A pack reads all its inputs before it writes its outputs in order.
std::optional<size_t> Arrangement::find_pack(const BoundCall& bound, std::span<const Conflict> conflicts) {
  size_t earliest = 0;
  for (const Conflict& conflict : conflicts) {
    if (is_symmetric(bound.call))
      earliest = std::max(earliest, unit_of_[conflict.earlier] + (conflict.passes_data ? 1 : 0));
  }
  const Machine& machine = bound.context->resources().tuner.machine();
  const size_t most_before = Pack::capacity(machine) - bytes_of(bound.call, machine.ranks);
  const auto found = std::ranges::find_if(openings_, [&](const Opening& opening) {
    return opening.context == bound.context && opening.unit >= earliest && is_same_kind(bound.call, *opening.first) &&
           units_[opening.unit].bytes <= most_before;
  });
  return found == openings_.end() ? std::nullopt : std::optional(found->unit);
}

void Arrangement::open_pack(const BoundCall& bound, size_t unit) {
  const ptrdiff_t most_open = is_symmetric(bound.call) ? 16 : 1;  // bounds the work for each call
  if (std::ranges::count(openings_, bound.context, &Opening::context) >= most_open) {
    openings_.erase(std::ranges::find(openings_, bound.context, &Opening::context));
  }
  openings_.push_back({bound.context, &bound.call, unit});
}

// Each unit takes the lane that has had least to do.
void Arrangement::choose_lanes(std::span<const BoundCall> calls) {
  for (const Unit& unit : units_) {
    const Resources& resources = calls[unit.first_call].context->resources();
    if (!resources.fusion.overlaps || unit.bytes <= Pack::longest_call(resources.tuner.machine())) continue;
    ++party_of(calls[unit.first_call].context, 0).large_units;
  }
  for (Unit& unit : units_) {
    const auto& [context, call] = calls[unit.first_call];
    if (!may_change_lane(call)) continue;
    Party& party = party_of(context, 0);
    const auto loads = std::span(party.loads).first(std::clamp<size_t>(party.large_units, 1, party.loads.size()));
    const auto lightest = std::ranges::min_element(loads);
    *lightest += unit.bytes;
    unit.lane = kCollectiveLanes[static_cast<size_t>(lightest - loads.begin())];
  }
}

}  // namespace hccl
