#pragma once

#include <span>
#include <string_view>

#include "algorithms/schedule/rank_group.h"
#include "algorithms/schedule/schedule.h"

namespace hccl::algo {

class RecordedSchedules;
struct JobInfo;

// How an algorithm does one collective. For a custom algorithm both functions are null.
struct Recipe {
  Collective collective;
  // Writes one rank's schedule. The group has two ranks or more.
  void (*write)(Schedule&, const RankGroup&);
  // The most that any of n ranks on one level sends, in units of the call's largest buffer. A fan-out counts once for
  // each peer.
  double (*traffic_bound)(int n);
};

struct Algorithm {
  std::string_view name;
  std::string_view family;
  std::span<const Recipe> recipes;
  HierarchyKind layout = HierarchyKind::kGraph;
  bool sums_in_rank_order = false;  // sums each element in one step, as HCCL_DETERMINISTIC=strict needs
  bool relays_pieces = false;       // forwards other pairs' pieces, whose sizes AlltoAllV does not give it
  bool repeats_sums = false;        // several ranks finish the same sum from partial ones
  // Whether the tuner should consider it on this graph when no setting names it. Null means always.
  bool (*is_worth_trying)(Collective, const topology::Graph&) = nullptr;
  const RecordedSchedules* recorded = nullptr;  // set only for a custom algorithm

  // Null if the algorithm does not suit `collective`.
  const Recipe* recipe_for(Collective collective) const;
  // Whether it has a recipe, and has not declined this job.
  bool runs(Collective collective) const;
};

extern const Algorithm kMeshOneShot, kMeshTwoShot, kRing, kBinomialTree, kDoubleTree, kHalvingDoubling, kPairwise,
    kBruck, kCirculant, kTiered, kLeaders, kRankRing;

// The built-in algorithms. The tuner, HCCL_ALGO, `hccl explain` and the tests all use this list.
std::span<const Algorithm* const> algorithms();
// The built-in algorithms, then the job's custom ones.
std::span<const Algorithm* const> algorithms(const JobInfo& job_info);

Schedule make_schedule(const Algorithm& algorithm, Collective collective, const topology::Graph& graph, int rank,
                       int root);

// For Send and Recv. A rank's transfer to itself is one copy.
Schedule make_transfer_schedule(Collective collective, int rank, int peer);

// Common predicates for is_worth_trying. A mesh connects every rank to every other. The schedules of other flat
// algorithms may grow with the square of the job too, and every rank builds and simulates them all for the cost model.
bool suits_a_mesh(Collective collective, const topology::Graph& graph);
bool suits_flat_schedules(Collective collective, const topology::Graph& graph);
bool suits_a_hierarchy(Collective collective, const topology::Graph& graph);

// Common traffic bounds.
inline double whole_buffer(int /*n*/) { return 1; }
inline double once_to_each(int n) { return n - 1; }
inline double others_shares(int n) { return (n - 1.0) / n; }
inline double others_shares_twice(int n) { return 2 * others_shares(n); }

}  // namespace hccl::algo
