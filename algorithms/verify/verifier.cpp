#include "algorithms/verify/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "algorithms/verify/symbolic_executor.h"

namespace hccl::algo {
namespace {

bool exists(const Part& part, const Schedule& schedule, Collective collective) {
  const auto is_callers = [](Buffer buffer) { return buffer == Buffer::kInput || buffer == Buffer::kOutput; };
  const bool is_relayed = collective == Collective::kAllToAll && !is_callers(part.read) && !is_callers(part.write);
  return part.piece >= 0 && (part.piece < schedule.pieces || is_relayed);
}

// Half of the shortest slot holds 256 elements, and any slot holds one of each rank.
int max_bundle(int ranks) { return std::max(256, ranks); }

VerifyError check_parts(const Schedule& schedule, const Step& step, Collective collective) {
  const bool reduces = info(collective).reduces;
  for (const Part& part : step.parts) {
    const size_t operands = step.from.size() + (part.read == Buffer::kNone ? 0 : 1);
    if (!exists(part, schedule, collective)) return fmt::format("names piece {}, which is none", part.piece);
    if (operands == 0) return "neither receives nor reads";
    if (operands > 1 && !reduces) return fmt::format("has {} operands, but the collective does not reduce", operands);
    if (part.write == Buffer::kInput) return "writes the input";
    if (part.write == Buffer::kNone && step.to.empty()) return "drops its result";
    if (reduces && (part.read != step.parts.front().read || part.write != step.parts.front().write)) {
      return "mixes forms in one message";
    }
    if (step.finishes && part.write == Buffer::kScratch) return "puts a finished sum in scratch";
  }
  return std::nullopt;
}

VerifyError check_step(const Schedule& schedule, const Step& step, int rank, int ranks, Collective collective) {
  if (step.parts.empty() || step.lag < 0) return "has no parts, or a negative lag";
  const auto are_distinct_peers = [&](const std::vector<int>& peers) {
    return std::set(peers.begin(), peers.end()).size() == peers.size() &&
           std::ranges::all_of(peers, [&](int peer) { return peer >= 0 && peer < ranks && peer != rank; });
  };
  std::vector<int> senders;
  for (const Source& source : step.from) senders.push_back(source.peer);
  if (!are_distinct_peers(senders) || !are_distinct_peers(step.to)) return "names a peer twice, or one that is none";
  if (!step.to.empty() && std::ssize(step.parts) > schedule.bundle) return "sends more parts than the bundle size";
  if (!step.to.empty() && std::ssize(step.parts) > max_bundle(ranks)) {
    return fmt::format("sends more than {} pieces in one message", max_bundle(ranks));
  }

  return check_parts(schedule, step, collective);
}

VerifyError check_rank(std::span<const Schedule> schedules, int rank, Collective collective, double traffic_bound) {
  const Schedule& schedule = schedules[static_cast<size_t>(rank)];
  if (schedule.pieces != schedules.front().pieces || schedule.bundle != schedules.front().bundle) {
    return fmt::format("rank {} cuts the data into {} pieces in bundles of {}, but rank 0 into {} in bundles of {}",
                       rank, schedule.pieces, schedule.bundle, schedules.front().pieces, schedules.front().bundle);
  }
  size_t pieces_sent = 0;
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    const Step& step = schedule.steps[index];
    if (const VerifyError error = check_step(schedule, step, rank, static_cast<int>(schedules.size()), collective)) {
      return fmt::format("rank {} step {} {}, in {}", rank, index, *error, list_pieces(step));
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

std::string list_pieces(std::span<const int> pieces) {
  constexpr size_t kMaxListedRuns = 8;
  std::vector<int> sorted(pieces.begin(), pieces.end());
  std::ranges::sort(sorted);
  std::vector<std::string> runs;
  size_t next = 0;
  while (next < sorted.size() && runs.size() < kMaxListedRuns) {
    const int first = sorted[next];
    ++next;
    while (next < sorted.size() && sorted[next] - 1 == sorted[next - 1]) ++next;
    runs.push_back(sorted[next - 1] == first ? std::to_string(first) : fmt::format("{}-{}", first, sorted[next - 1]));
  }
  return fmt::format("piece{} {}{}", sorted.size() == 1 ? "" : "s", fmt::join(runs, ", "),
                     next < sorted.size() ? fmt::format(" and {} more", sorted.size() - next) : "");
}

std::string list_pieces(const Step& step) {
  std::vector<int> pieces;
  for (const Part& part : step.parts) pieces.push_back(part.piece);
  return list_pieces(pieces);
}

VerifyError verify(std::span<const Schedule> schedules, Collective collective, int root, double traffic_bound,
                   int link_slots) {
  int max_lag = 0;
  for (int rank = 0; rank < std::ssize(schedules); ++rank) {
    if (VerifyError error = check_rank(schedules, rank, collective, traffic_bound)) return error;
    for (const Step& step : schedules[static_cast<size_t>(rank)].steps) max_lag = std::max(max_lag, step.lag);
  }
  // Links are FIFOs with one reader and one writer, so checking one interleaving covers all. Once the pipeline and the
  // slots have filled, further slices repeat the same state.
  for (const int slices : {1, 2, max_lag + link_slots + 2}) {
    for (const bool in_place : {false, true}) {
      if (const VerifyError error =
              execute_symbolically(schedules, {info(collective).pattern, root, slices, in_place, link_slots})) {
        return fmt::format("{} ({} slice{}{})", *error, slices, slices == 1 ? "" : "s", in_place ? ", in place" : "");
      }
    }
  }
  return std::nullopt;
}

VerifyError verify(const Algorithm& algorithm, Collective collective, const topology::Graph& graph, int root) {
  std::vector<Schedule> schedules;
  for (int rank = 0; rank < graph.ranks(); ++rank) {
    schedules.push_back(make_schedule(algorithm, collective, graph, rank, root));
  }
  const bool has_bound = Hierarchy(graph, root, algorithm.layout).is_flat();
  return verify(schedules, collective, root,
                has_bound ? algorithm.recipe_for(collective)->traffic_bound(graph.ranks()) : HUGE_VAL);
}

}  // namespace hccl::algo
