#include "../fabric.h"

#include <simgrid/forward.h>
#include <simgrid/version.h>
#include <algorithm>
#include <map>
#include <simgrid/kernel/Timer.hpp>
#include <simgrid/kernel/routing/NetPoint.hpp>
#include <simgrid/kernel/routing/NetZoneImpl.hpp>
#include <simgrid/s4u/Comm.hpp>
#include <simgrid/s4u/Engine.hpp>
#include <simgrid/s4u/Host.hpp>
#include <string>

namespace hccl::simulation {
namespace {

namespace s4u = simgrid::s4u;
namespace routing = simgrid::kernel::routing;

// Routes by table. SimGrid's own zones would need room for every pair of ranks.
class Zone final : public routing::NetZoneImpl {
 public:
  explicit Zone(const Fabric::Layout& layout) : NetZoneImpl("job") {
    for (int rank = 0; rank < layout.ranks; ++rank) hosts_.push_back(create_host(std::to_string(rank), {1})->seal());
    std::vector<s4u::Link*> links;
    for (const double speed : layout.bytes_per_ns)
      links.push_back(create_link(std::to_string(links.size()), {speed})->seal());
    for (const Fabric::Route& route : layout.routes) {
      Links& its = routes_[{host(route.from)->get_netpoint(), host(route.to)->get_netpoint()}];
      for (const uint32_t link : route.links) its.push_back(links[link]->get_impl());
    }
    seal();
  }

  s4u::Host* host(int rank) const { return hosts_[static_cast<size_t>(rank)]; }

 private:
  using Links = decltype(routing::Route::link_list_);

  void get_local_route(const routing::NetPoint* from, const routing::NetPoint* to, routing::Route* route,
                       double* /*latency*/) override {
    route->link_list_ = routes_.at({from, to});
  }

  std::vector<s4u::Host*> hosts_;
  std::map<std::pair<const routing::NetPoint*, const routing::NetPoint*>, Links> routes_;
};

// SimGrid's second is our nanosecond. Its links have no latency, which the caller adds after each transfer: then a
// connection's messages follow each other without a gap, and bandwidth is shared alike whatever the distance.
class SimGridFabric final : public Fabric {
 public:
  explicit SimGridFabric(const Layout& layout) : layout_(layout), transfers_(layout.routes.size()) {
    s4u::Engine::set_config("network/model:CM02");
    s4u::Engine::set_config("network/crosstraffic:0");
    s4u::Engine::set_config("network/TCP-gamma:0");
    s4u::Engine::set_config(SIMGRID_VERSION < 33400 ? "surf/precision" : "precision/timing", layout.resolution_ns);
    zone_ = new Zone(layout);  // the engine owns it
  }

  double now() const override { return s4u::Engine::get_clock(); }

  void at(double time, std::function<void()> event) override {
    simgrid::kernel::timer::Timer::set(std::max(time, now()), std::move(event));
  }

  void start_transfer(uint32_t route, uint64_t bytes) override {
    const Route& ends = layout_.routes[route];
    s4u::CommPtr& transfer = transfers_[route];
    transfer = s4u::Comm::sendto_async(zone_->host(ends.from), zone_->host(ends.to), bytes);
    transfer->set_data(&transfer);
  }

  void run(std::function<void(uint32_t)> transfer_ended) override {
    s4u::Activity::on_completion_cb([&](const s4u::Activity& activity) {
      const auto route =
          static_cast<uint32_t>(static_cast<const s4u::Comm&>(activity).get_data<s4u::CommPtr>() - transfers_.data());
      // SimGrid still uses the transfer after this callback.
      at(now(), [&, route] { transfer_ended(route); });
    });
    engine_.run();
  }

 private:
  const Layout& layout_;
  s4u::Engine engine_{"hccl"};
  Zone* zone_ = nullptr;
  std::vector<s4u::CommPtr> transfers_;  // by route
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Fabric* hccl_make_fabric_1(const Fabric::Layout& layout) {
  xbt_log_control_set("root.threshold:error");
  return new SimGridFabric(layout);
}

}  // namespace hccl::simulation
