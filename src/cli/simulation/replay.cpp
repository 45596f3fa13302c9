#include "replay.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/error.h"

namespace hccl::simulation {
namespace {

// A discrete-event simulation of the executor. A step runs once its messages have arrived and its connections have free
// slots. The slots model credit-based flow control: the sender gets one back a latency after the receiver has used it.
class Replay {
 public:
  Replay(const Script& script, size_t slices, const topology::Graph& graph, const Assumptions& assumptions)
      : script_(script), first_slice_(script.slices - slices), assumptions_(assumptions), ranks_(script.ranks.size()) {
    for (Rank& rank : ranks_) rank.tick = first_slice_;
    for (int cpu = 0; cpu < assumptions.cpus; ++cpu) cpus_free_at_.push(0);
    lay_out(graph);
  }

  double run(MakeFabric& make_fabric) {
    fabric_ = make_fabric(layout_);
    fabric_->at(0, [this] {
      for (size_t rank = 0; rank < ranks_.size(); ++rank) advance(rank);
    });
    fabric_->run([this](uint32_t connection) { end_transfer(connection); });
    double last = 0;
    for (const Rank& rank : ranks_) {
      if (rank.tick < end_tick()) {
        throw Error(hcclInternalError, "the ranks deadlock with {} slots on each link; raise --slots",
                    assumptions_.slots);
      }
      last = std::max(last, rank.last_step_ns);
    }
    return last;
  }

 private:
  struct Rank {
    size_t tick = 0;
    size_t step = 0;
    bool is_working = false;
    double last_step_ns = 0;
  };

  struct Connection {
    double latency_ns = 0;
    double wire_bytes_per_byte = 1;
    Assumptions::Handling handling;
    int free_half_slots = 0;
    int arrived = 0;
    std::vector<size_t> unsent{};  // lengths in bytes; the first is on its way
  };

  void lay_out(const topology::Graph& graph) {
    layout_ = {.ranks = graph.ranks(), .resolution_ns = 1e-3};
    std::unordered_map<uint64_t, uint32_t> links;
    topology::Graph::Route route;
    for (const auto [from, to] : script_.connections) {
      graph.find_route(from, to, route);
      const bool is_network = route.medium != topology::Medium::kShm;
      Connection connection{0, is_network ? 1 / assumptions_.link_efficiency : 1,
                            is_network ? assumptions_.network : assumptions_.inside, 2 * assumptions_.slots};
      Fabric::Route& crossed = layout_.routes.emplace_back(Fabric::Route{from, to, {}});
      for (const topology::Graph::Edge& edge : route.edges) {
        connection.latency_ns += edge.cost.latency_ns;
        if (!std::isfinite(edge.cost.bytes_per_ns)) continue;
        const auto [link, is_new] = links.try_emplace(edge.id, static_cast<uint32_t>(links.size()));
        if (is_new) layout_.bytes_per_ns.push_back(edge.cost.bytes_per_ns);
        crossed.links.push_back(link->second);
      }
      connections_.push_back(connection);
    }
  }

  size_t end_tick() const { return script_.slices + script_.max_lag; }
  int half_slots_for(size_t bytes) const { return 2 * bytes <= assumptions_.slot_bytes ? 1 : 2; }

  // At each tick a step works on the slice that is its lag behind.
  void advance(size_t rank) {
    Rank& self = ranks_[rank];
    if (self.is_working) return;
    const std::vector<Script::Step>& steps = script_.ranks[rank];
    for (; self.tick < end_tick(); ++self.tick) {
      for (; self.step < steps.size(); ++self.step) {
        const Script::Step& step = steps[self.step];
        const size_t length = self.tick < first_slice_ + step.lag ? 0 : script_.length(step, self.tick - step.lag);
        if (length == 0) continue;
        if (!can_run(step, length)) return;
        if (const double work = work_of(step, length); work > 0) return work_on(rank, step, length, work);
        finish(self, step, length);
      }
      self.step = 0;
    }
  }

  bool can_run(const Script::Step& step, size_t length) const {
    const auto has_arrived = [&](Script::Endpoint endpoint) { return connections_[endpoint.connection].arrived > 0; };
    const auto has_free_slot = [&](Script::Endpoint endpoint) {
      return connections_[endpoint.connection].free_half_slots >= half_slots_for(length * endpoint.element_bytes);
    };
    return std::ranges::all_of(step.inputs, has_arrived) && std::ranges::all_of(step.outputs, has_free_slot);
  }

  double work_of(const Script::Step& step, size_t length) const {
    double work = static_cast<double>(length * step.memory_bytes) / assumptions_.memory_bytes_per_ns;
    for (const std::vector<Script::Endpoint>* endpoints : {&step.inputs, &step.outputs}) {
      for (const Script::Endpoint endpoint : *endpoints) {
        const Assumptions::Handling handling = connections_[endpoint.connection].handling;
        work += handling.ns + static_cast<double>(length * endpoint.element_bytes) / handling.bytes_per_ns;
      }
    }
    return work;
  }

  void work_on(size_t rank, const Script::Step& step, size_t length, double work) {
    double end = fabric_->now() + work;
    if (!cpus_free_at_.empty()) {
      end = std::max(end, cpus_free_at_.top() + work);
      cpus_free_at_.pop();
      cpus_free_at_.push(end);
    }
    ranks_[rank].is_working = true;
    fabric_->at(end, [this, rank, &step, length] {
      Rank& self = ranks_[rank];
      finish(self, step, length);
      self.is_working = false;
      ++self.step;
      advance(rank);
    });
  }

  void finish(Rank& rank, const Script::Step& step, size_t length) {
    rank.last_step_ns = fabric_->now();
    for (const Script::Endpoint endpoint : step.inputs) {
      --connections_[endpoint.connection].arrived;
      after_latency(endpoint.connection,
                    [this, index = endpoint.connection, freed = half_slots_for(length * endpoint.element_bytes)] {
                      connections_[index].free_half_slots += freed;
                      advance(static_cast<size_t>(script_.connections[index].from));
                    });
    }
    for (const Script::Endpoint endpoint : step.outputs) {
      Connection& connection = connections_[endpoint.connection];
      connection.unsent.push_back(length * endpoint.element_bytes);
      connection.free_half_slots -= half_slots_for(connection.unsent.back());
      if (connection.unsent.size() == 1) start_transfer(endpoint.connection);
    }
  }

  void start_transfer(uint32_t index) {
    if (layout_.routes[index].links.empty()) return end_transfer(index);
    const double bytes =
        static_cast<double>(connections_[index].unsent.front()) * connections_[index].wire_bytes_per_byte;
    fabric_->start_transfer(index, static_cast<uint64_t>(std::llround(bytes)));
  }

  void end_transfer(uint32_t index) {
    after_latency(index, [this, index] {
      ++connections_[index].arrived;
      advance(static_cast<size_t>(script_.connections[index].to));
    });
    std::vector<size_t>& unsent = connections_[index].unsent;
    unsent.erase(unsent.begin());
    if (!unsent.empty()) start_transfer(index);
  }

  void after_latency(uint32_t index, std::function<void()> event) {
    fabric_->at(fabric_->now() + connections_[index].latency_ns, std::move(event));
  }

  const Script& script_;
  size_t first_slice_;
  Assumptions assumptions_;
  std::vector<Rank> ranks_;
  std::vector<Connection> connections_;
  std::priority_queue<double, std::vector<double>, std::greater<>> cpus_free_at_;
  Fabric::Layout layout_;
  Fabric* fabric_ = nullptr;
};

}  // namespace

double replay(const Script& script, size_t slices, const topology::Graph& graph, const Assumptions& assumptions,
              MakeFabric& make_fabric) {
  return Replay(script, slices, graph, assumptions).run(make_fabric);
}

}  // namespace hccl::simulation
