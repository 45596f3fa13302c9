#include "algorithms/cost_model.h"

#include <climits>
#include <deque>
#include <unordered_map>

#include "algorithms/slicing.h"

namespace hccl {
namespace {

// Nanoseconds, for cores that share a last-level cache. Constants, so that every rank predicts the same.
constexpr double kCall = 30;
constexpr double kStep = 10;
constexpr double kMessageEnd = 15;  // posting to one peer, or taking from one
constexpr double kHop = 110;
constexpr double kContextSwitch = 2800;
constexpr double kLocalByte = 1 / 250.0;   // read or written in this core's cache
constexpr double kSharedByte = 1 / 65.0;   // written for another core, or read from one
constexpr double kConversion = 1 / 150.0;  // of one narrow float to or from fp32

class Playback {
 public:
  Playback(std::span<const Schedule> schedules, const Workload& workload, const Machine& machine)
      : schedules_(schedules), workload_(workload), machine_(machine), ranks_(schedules.size()) {
    const Slicing slicing(schedules.front(), workload.collective, workload.type, machine.max_message_bytes);
    const size_t piece = std::min(slicing.piece_length(workload.count), workload.count);
    slices_ = static_cast<double>(slicing.slices_in(piece));
    slice_length_ = static_cast<double>(piece) / slices_;
    // A short vector fills only the first pieces, and the executor skips the rest.
    if (is_cut_freely(workload.collective) && piece > 0) {
      long_pieces_ = static_cast<int>((workload.count + piece - 1) / piece);
    }
    if (workload.long_pieces > 0) long_pieces_ = workload.long_pieces;
  }

  double nanoseconds() {
    for (bool moved = true; moved;) {
      moved = false;
      for (size_t rank = 0; rank < ranks_.size(); ++rank) moved |= advance(rank);
    }
    double first_slice = 0;
    double busiest = 0;
    double all_work = 0;
    for (const Rank& rank : ranks_) {
      first_slice = std::max(first_slice, rank.now);
      busiest = std::max(busiest, rank.work);
      all_work += rank.work;
    }
    // Later slices follow at the pace of the busiest rank, or of the CPUs if ranks share them.
    const double cpu_share = all_work / machine_.ranks * machine_.ranks_per_cpu;
    if (!machine_.crowded()) {
      return kCall + first_slice + (slices_ - 1) * std::max(busiest, round_trip_pace(first_slice));
    }
    return kCall + first_slice + cpu_share +
           (slices_ - 1) * (std::max(busiest, cpu_share) + round_trip_pace(first_slice - busiest));
  }

 private:
  struct Rank {
    size_t step = 0;
    double now = 0;
    double work = 0;
    bool has_sent = false;
    std::unordered_map<int, std::deque<double>> arrivals;  // by sender
  };

  // A rank that sends and later receives has only as many slices under way as its lag allows.
  double round_trip_pace(double round_trip) const {
    return round_trip / (awaits_answers_ ? longest_lag_ + 1 : machine_.ranks * kLinkSlots);
  }

  double width(Form form) const {
    const bool is_wide = info(workload_.collective).reduces && form == Form::kPartial;
    return is_wide ? info(workload_.type).partial_size : info(workload_.type).size;
  }

  double work_of(const Step& step, double elements) const {
    const Part& part = step.parts.front();
    double for_each = 0;
    for (const Source& source : step.from) for_each += width(source.form) * kSharedByte;
    if (part.read != Buffer::kNone) for_each += width(form_of(part.read)) * kLocalByte;
    if (part.write != Buffer::kNone) for_each += width(product_of(step)) * kLocalByte;
    const size_t operands = step.from.size() + (part.read == Buffer::kNone ? 0 : 1);
    if (operands > 1 && width(Form::kPartial) > width(Form::kInput)) {
      for_each += kConversion * static_cast<double>(operands + 1);
    }
    if (!step.to.empty()) for_each += width(product_of(step)) * kSharedByte;
    return kStep * static_cast<double>(step.parts.size()) +
           kMessageEnd * static_cast<double>(step.from.size() + step.to.size()) + elements * for_each;
  }

  bool advance(size_t rank) {
    Rank& self = ranks_[rank];
    const std::vector<Step>& steps = schedules_[rank].steps;
    const size_t first = self.step;
    // A message waits for its receiver's turn on a CPU.
    const double hop = kHop + (machine_.crowded() ? kContextSwitch * machine_.ranks_per_cpu : 0);
    for (; self.step < steps.size(); ++self.step) {
      const Step& step = steps[self.step];
      const auto long_parts =
          std::ranges::count_if(step.parts, [&](const Part& part) { return part.piece < long_pieces_; });
      if (long_parts == 0) continue;
      if (std::ranges::any_of(step.from, [&](const Source& source) { return self.arrivals[source.peer].empty(); })) {
        break;
      }
      for (const Source& source : step.from) {
        self.now = std::max(self.now, self.arrivals[source.peer].front());
        self.arrivals[source.peer].pop_front();
      }
      const double work = work_of(step, static_cast<double>(long_parts) * slice_length_);
      awaits_answers_ |= self.has_sent && !step.from.empty();
      self.has_sent |= !step.to.empty();
      longest_lag_ = std::max(longest_lag_, step.lag);
      self.work += work;
      self.now += work;
      for (const int peer : step.to) {
        ranks_[static_cast<size_t>(peer)].arrivals[static_cast<int>(rank)].push_back(self.now + hop);
      }
    }
    return self.step != first;
  }

  std::span<const Schedule> schedules_;
  Workload workload_;
  Machine machine_;
  std::vector<Rank> ranks_;
  double slices_ = 1;
  double slice_length_ = 0;
  int long_pieces_ = INT_MAX;
  int longest_lag_ = 0;
  bool awaits_answers_ = false;
};

}  // namespace

double predict_microseconds(std::span<const Schedule> schedules, const Workload& workload, const Machine& machine) {
  return Playback(schedules, workload, machine).nanoseconds() / 1000;
}

}  // namespace hccl
