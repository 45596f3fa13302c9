#pragma once

#include <bit>
#include <vector>

#include "algorithms/cost_model.h"
#include "algorithms/selection.h"

namespace hccl {

// Counts are tuned in classes, two for each doubling, so that a choice can be cached.
constexpr unsigned size_class(size_t count) {
  const auto width = static_cast<unsigned>(std::bit_width(count));
  return width < 2 ? width : 2 * width - 2 + static_cast<unsigned>(count >> (width - 2) & 1);
}

// The least count in the same class.
size_t tuned_count(size_t count);

struct Candidate {
  const Algorithm* algorithm;
  double microseconds;           // NaN if it is not worth trying on this graph
  std::string_view excluded_by;  // empty if it may be chosen
};

// Chooses the cheapest allowed algorithm. It depends on nothing but its arguments, so all ranks choose alike.
class Tuner {
 public:
  Tuner(Machine machine, Selection selection, bool strict_order)
      : machine_(machine), selection_(std::move(selection)), strict_order_(strict_order) {}

  const Machine& machine() const { return machine_; }

  // Every algorithm that suits the call: the choice first, then by cost, with the excluded ones last.
  std::vector<Candidate> candidates(Workload workload, ReduceOp op) const;
  const Algorithm& choose(const Workload& workload, ReduceOp op) const;

  // For the workload's own count, where candidates() uses that of its class. Takes Send and Recv too.
  double estimate_microseconds(const Workload& workload, ReduceOp op) const;

 private:
  std::vector<const Algorithm*> allowed(const Workload& workload, ReduceOp op) const;
  std::vector<const Algorithm*> contenders(const Workload& workload, ReduceOp op) const;
  bool needs_rank_order(const Workload& workload, ReduceOp op) const;
  bool is_worth_trying(const Algorithm& algorithm, Collective collective) const;
  double cost_of_class(const Algorithm& algorithm, Workload workload) const;
  std::vector<Schedule> schedules(const Algorithm& algorithm, Collective collective) const;

  Machine machine_;
  Selection selection_;
  bool strict_order_;
};

}  // namespace hccl
