#include "algorithms/tuning/cost_model.h"

#include <algorithm>
#include <climits>
#include <functional>
#include <queue>
#include <utility>

#include "algorithms/schedule/slicing.h"
#include "algorithms/tuning/link_contention.h"

namespace hccl::algo {
namespace {

// Costs in nanoseconds. They are constants, so that every rank predicts the same. The graph adds its links' latency and
// bandwidth.
struct Processor {
  double call;
  double step;
  double message_end;  // sending to one peer, or receiving from one
  double hop;          // between the closest neighbours
  double local_byte;   // read or written in its own cache or memory
  double sent_byte;
  double received_byte;
  double conversion;  // of one narrow float to or from fp32
  bool fans_out;      // writes a message once, however many peers read it
};
constexpr Processor kCpu{30, 10, 15, 110, 1 / 250.0, 1 / 65.0, 1 / 65.0, 1 / 150.0, true};
// Estimates, for a GPU on PCIe 4: a message is a kernel's stores across the bus.
constexpr Processor kGpu{3000, 1000, 100, 1500, 1 / 500.0, 1 / 20.0, 1 / 500.0, 0, false};
constexpr double kContextSwitch = 2800;
// How much more a byte costs ranks that share a CPU, since they push each other's data out of its caches.
constexpr double kColdCaches = 2;
// CPUs and links never overlap perfectly, and a link may be slower than it says. So this share of the smaller load
// counts too.
constexpr double kNotOverlapped = 0.2;

// What a network adds for the CPUs, for each peer that a message goes to.
struct MediumCost {
  double send = 0;
  double receive = 0;
  double byte = 0;  // at each end
};
constexpr MediumCost kTcp{.send = 6000, .receive = 2000, .byte = 0.25};
constexpr MediumCost kVerbs{.send = 300, .receive = 100, .byte = 0.001};

MediumCost cost_of(topology::Medium medium) {
  return medium == topology::Medium::kTcp ? kTcp : medium == topology::Medium::kVerbs ? kVerbs : MediumCost{};
}

class CostSimulation {
 public:
  CostSimulation(std::span<const Schedule> schedules, const Workload& workload, const JobInfo& job_info)
      : schedules_(schedules),
        workload_(workload),
        job_info_(job_info),
        processor_(job_info.is_on_devices ? kGpu : kCpu),
        ranks_(schedules.size()),
        contention_(*job_info.graph) {
    // A device's channels run side by side, as if they were one with longer messages.
    const size_t message_bytes = job_info.max_message_bytes * static_cast<size_t>(job_info.device_channels);
    const Slicing slicing(schedules.front(), workload.collective, workload.type, message_bytes);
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
    // The rank that is furthest behind goes next, so that messages queue for an edge in the order of time.
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) ready_ranks_.emplace(0, rank);
    while (!ready_ranks_.empty()) {
      const int rank = ready_ranks_.top().second;
      ready_ranks_.pop();
      advance(rank);
    }
    double first_slice = 0;
    double busiest = 0;
    double all_work = polling_;
    for (const Rank& rank : ranks_) {
      first_slice = std::max(first_slice, rank.now);
      busiest = std::max(busiest, rank.work);
      all_work += rank.work;
    }
    // Later slices follow at the pace of the busiest edge or rank, or of the CPUs if ranks share them.
    const double cpu_share = job_info_.is_oversubscribed() ? all_work / job_info_.ranks * job_info_.ranks_per_cpu : 0;
    const double ranks_pace = job_info_.is_oversubscribed()
                                  ? std::max(busiest, cpu_share) + round_trip_pace(first_slice - busiest)
                                  : std::max(busiest, round_trip_pace(first_slice));
    const double links_pace = contention_.busiest_edge_ns();
    const double pace =
        std::max(ranks_pace, links_pace) + kNotOverlapped * std::min(std::max(busiest, cpu_share), links_pace);
    return processor_.call + first_slice + cpu_share + (slices_ - 1) * pace;
  }

 private:
  struct Rank {
    size_t step = 0;
    size_t sources_received = 0;
    const LinkContention::Link* awaited = nullptr;
    double now = 0;
    double work = 0;
    bool has_sent = false;

    void spend(double time) {
      now += time;
      work += time;
    }
  };
  using ReadyRank = std::pair<double, int>;  // time and rank

  // A rank that sends and later receives has only as many slices in flight as its lag allows.
  double round_trip_pace(double round_trip) const {
    return round_trip / (awaits_answers_ ? max_lag_ + 1 : job_info_.ranks * topology::kLinkSlots);
  }

  double width(ValueKind kind) const {
    return static_cast<double>(width_of(kind, workload_.collective, workload_.type));
  }

  // The step's CPU time, as if all peers shared memory. cost_of() adds the network's.
  double work_of(const Step& step, double elements) const {
    const Part& part = step.parts.front();
    double for_each = 0;
    for (const Source& source : step.from) for_each += width(source.kind) * processor_.received_byte;
    if (part.read != Buffer::kNone) for_each += width(value_kind_of(part.read)) * processor_.local_byte;
    if (part.write != Buffer::kNone) for_each += width(produced_kind(step)) * processor_.local_byte;
    const size_t operands = step.from.size() + (part.read == Buffer::kNone ? 0 : 1);
    if (operands > 1 && width(ValueKind::kPartial) > width(ValueKind::kInput)) {
      for_each += processor_.conversion * static_cast<double>(operands + 1);
    }
    const size_t copies = processor_.fans_out ? std::min<size_t>(1, step.to.size()) : step.to.size();
    for_each += static_cast<double>(copies) * width(produced_kind(step)) * processor_.sent_byte;
    if (job_info_.is_oversubscribed() && !job_info_.is_on_devices) for_each *= kColdCaches;
    return processor_.step * static_cast<double>(step.parts.size()) +
           processor_.message_end * static_cast<double>(step.from.size() + step.to.size()) + elements * for_each;
  }

  // False if a message has yet to be sent.
  bool receive(int rank, const Step& step, double elements) {
    Rank& self = ranks_[static_cast<size_t>(rank)];
    for (; self.sources_received < step.from.size(); ++self.sources_received) {
      const Source& source = step.from[self.sources_received];
      LinkContention::Link& link = contention_.link(source.peer, rank);
      if (!link.has_message()) {
        self.awaited = &link;
        return false;
      }
      const MediumCost cost = cost_of(link.medium());
      self.now = std::max(self.now, link.take());
      self.spend(cost.receive + cost.byte * elements * width(source.kind));
    }
    return true;
  }

  void send(int rank, const Step& step, double elements) {
    Rank& self = ranks_[static_cast<size_t>(rank)];
    // A message waits while each other rank on its receiver's CPU is switched in and out.
    const double turn = job_info_.is_oversubscribed() ? 2 * kContextSwitch * (job_info_.ranks_per_cpu - 1) : 0;
    const double bytes = elements * width(produced_kind(step));
    for (const int peer : step.to) {
      LinkContention::Link& link = contention_.link(rank, peer);
      const MediumCost cost = cost_of(link.medium());
      self.spend(cost.send + cost.byte * bytes);
      // Ranks that poll sockets in turn keep the CPUs busy meanwhile, which holds up all messages and not just one.
      const bool is_polled = link.medium() == topology::Medium::kTcp;
      if (is_polled && job_info_.is_oversubscribed()) polling_ += kContextSwitch * job_info_.ranks_per_cpu;
      contention_.send(link, self.now, bytes, processor_.hop + (is_polled ? 0 : turn));
      if (Rank& receiver = ranks_[static_cast<size_t>(peer)]; receiver.awaited == &link) {
        receiver.awaited = nullptr;
        ready_ranks_.emplace(self.now, peer);
      }
    }
  }

  void advance(int rank) {
    Rank& self = ranks_[static_cast<size_t>(rank)];
    const std::vector<Step>& steps = schedules_[static_cast<size_t>(rank)].steps;
    for (; self.step < steps.size(); ++self.step) {
      const Step& step = steps[self.step];
      const auto long_parts =
          std::ranges::count_if(step.parts, [&](const Part& part) { return part.piece < long_pieces_; });
      if (long_parts == 0) continue;
      const double elements = static_cast<double>(long_parts) * slice_length_;
      if (!receive(rank, step, elements)) return;
      if (!step.to.empty() && !ready_ranks_.empty() && ready_ranks_.top().first < self.now) {
        return ready_ranks_.emplace(self.now, rank);
      }

      awaits_answers_ |= self.has_sent && !step.from.empty();
      self.has_sent |= !step.to.empty();
      max_lag_ = std::max(max_lag_, step.lag);
      self.spend(work_of(step, elements));
      send(rank, step, elements);
      self.sources_received = 0;
    }
  }

  std::span<const Schedule> schedules_;
  Workload workload_;
  JobInfo job_info_;
  Processor processor_;
  std::vector<Rank> ranks_;
  LinkContention contention_;
  std::priority_queue<ReadyRank, std::vector<ReadyRank>, std::greater<>> ready_ranks_;
  double polling_ = 0;
  double slices_ = 1;
  double slice_length_ = 0;
  int long_pieces_ = INT_MAX;
  int max_lag_ = 0;
  bool awaits_answers_ = false;
};

}  // namespace

double predict_microseconds(std::span<const Schedule> schedules, const Workload& workload, const JobInfo& job_info) {
  return CostSimulation(schedules, workload, job_info).nanoseconds() / 1000;
}

}  // namespace hccl::algo
