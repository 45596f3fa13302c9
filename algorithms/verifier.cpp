#include "algorithms/verifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "algorithms/rehearsal.h"

namespace hccl {
namespace {

bool exists(const Part& part, const Schedule& schedule, Collective collective) {
  const auto is_callers = [](Buffer buffer) { return buffer == Buffer::kInput || buffer == Buffer::kOutput; };
  const bool is_relayed = collective == Collective::kAllToAll && !is_callers(part.read) && !is_callers(part.write);
  return part.piece >= 0 && (part.piece < schedule.pieces || is_relayed);
}

Flaw check_step(const Schedule& schedule, const Step& step, int rank, int ranks, Collective collective) {
  const bool reduces = info(collective).reduces;
  if (step.parts.empty() || step.lag < 0) return "has no parts, or a negative lag";
  const auto are_distinct_peers = [&](const std::vector<int>& peers) {
    return std::set(peers.begin(), peers.end()).size() == peers.size() &&
           std::ranges::all_of(peers, [&](int peer) { return peer >= 0 && peer < ranks && peer != rank; });
  };
  std::vector<int> senders;
  for (const Source& source : step.from) senders.push_back(source.peer);
  if (!are_distinct_peers(senders) || !are_distinct_peers(step.to)) return "names a peer twice, or one that is none";
  if (!step.to.empty() && std::ssize(step.parts) > schedule.bundle) return "sends more parts than the bundle size";

  for (const Part& part : step.parts) {
    const size_t operands = step.from.size() + (part.read == Buffer::kNone ? 0 : 1);
    if (!exists(part, schedule, collective)) return fmt::format("names piece {}, which is none", part.piece);
    if (operands == 0 || (operands > 1 && !reduces)) return fmt::format("has {} operands", operands);
    if (part.write == Buffer::kInput) return "writes the input";
    if (part.write == Buffer::kNone && step.to.empty()) return "drops its result";
    if (reduces && (part.read != step.parts.front().read || part.write != step.parts.front().write)) {
      return "mixes forms in one message";
    }
    if (step.finishes && part.write == Buffer::kScratch) return "puts a finished sum in scratch";
  }
  return std::nullopt;
}

Flaw check_rank(std::span<const Schedule> schedules, int rank, Collective collective, double traffic_bound) {
  const Schedule& schedule = schedules[static_cast<size_t>(rank)];
  if (schedule.pieces != schedules.front().pieces || schedule.bundle != schedules.front().bundle) {
    return fmt::format("rank {} cuts the data differently from rank 0", rank);
  }
  // Half of the shortest slot holds 256 elements, and any slot holds one of each rank.
  if (schedule.bundle > std::max<int>(256, static_cast<int>(schedules.size()))) return "a bundle may not fit a slot";
  size_t pieces_sent = 0;
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    const Step& step = schedule.steps[index];
    if (const Flaw flaw = check_step(schedule, step, rank, static_cast<int>(schedules.size()), collective)) {
      return fmt::format("rank {} step {} {}", rank, index, *flaw);
    }
    pieces_sent += step.parts.size() * step.to.size();
  }
  const double traffic = static_cast<double>(pieces_sent) / schedule.pieces;
  if (traffic > traffic_bound + 1e-9) {
    return fmt::format("rank {} sends {:.3f} buffers, over the bound of {:.3f}", rank, traffic, traffic_bound);
  }
  return std::nullopt;
}

}  // namespace

Flaw verify(std::span<const Schedule> schedules, Collective collective, int root, double traffic_bound,
            int link_slots) {
  int longest_lag = 0;
  for (int rank = 0; rank < std::ssize(schedules); ++rank) {
    if (Flaw flaw = check_rank(schedules, rank, collective, traffic_bound)) return flaw;
    for (const Step& step : schedules[static_cast<size_t>(rank)].steps) longest_lag = std::max(longest_lag, step.lag);
  }
  // Links are FIFOs with one reader and one writer, so one order of running stands for all. Once the pipeline and
  // the slots have filled, further slices repeat the same state.
  for (const int slices : {1, 2, longest_lag + link_slots + 2}) {
    for (const bool in_place : {false, true}) {
      if (const Flaw flaw = rehearse(schedules, {info(collective).pattern, root, slices, in_place, link_slots})) {
        return fmt::format("{} ({} slices{})", *flaw, slices, in_place ? ", in place" : "");
      }
    }
  }
  return std::nullopt;
}

Flaw verify(const Algorithm& algorithm, Collective collective, const Graph& graph, int root) {
  std::vector<Schedule> schedules;
  for (int rank = 0; rank < graph.ranks(); ++rank) {
    schedules.push_back(make_schedule(algorithm, collective, graph, rank, root));
  }
  const bool has_bound = Hierarchy(graph, root, algorithm.layout).is_flat();
  return verify(schedules, collective, root,
                has_bound ? algorithm.recipe_for(collective)->traffic_bound(graph.ranks()) : HUGE_VAL);
}

}  // namespace hccl
