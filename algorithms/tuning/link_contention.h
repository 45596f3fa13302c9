#pragma once

#include <cassert>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "topology/graph.h"

namespace hccl::algo {

// Models messages in flight through a graph, on a clock in nanoseconds. Each edge carries one message at a time, in the
// order of sending, so ranks that share an edge share its bandwidth.
class LinkContention {
 public:
  // From one rank to another.
  class Link {
   public:
    topology::Medium medium() const { return medium_; }
    bool has_message() const { return taken_ < arrivals_.size(); }
    // Consumes the oldest message, and gives its arrival time.
    double take() {
      assert(has_message());
      ++taken_;
      return arrivals_[taken_ - 1];
    }

   private:
    friend class LinkContention;

    topology::Medium medium_ = topology::Medium::kShm;
    double latency_ = 0;
    size_t first_crossing_ = 0;
    size_t crossings_ = 0;
    std::vector<double> arrivals_;
    size_t taken_ = 0;
  };

  explicit LinkContention(const topology::Graph& graph) : graph_(graph) {}

  // The reference stays valid as links are added.
  Link& link(int from, int to);
  // `delay` is on top of what the route takes.
  void send(Link& link, double now, double bytes, double delay);

  // The total time for which the busiest edge has been in use.
  double busiest_edge_ns() const;

 private:
  struct EdgeState {
    double bytes_per_ns;
    double free_at = 0;
    double busy = 0;
  };

  const topology::Graph& graph_;
  topology::Graph::Route route_;
  std::unordered_map<uint64_t, Link> links_;
  std::unordered_map<uint64_t, EdgeState> edges_;
  std::vector<EdgeState*> crossings_;  // the edges of each link's route, one link after another
};

}  // namespace hccl::algo
