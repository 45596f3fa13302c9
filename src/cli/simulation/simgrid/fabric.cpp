#include "../fabric.h"

#include <simgrid/forward.h>
#include <simgrid/version.h>
#include <algorithm>
#include <map>
#include <simgrid/kernel/Timer.hpp>
#include <simgrid/kernel/routing/NetPoint.hpp>
#include <simgrid/kernel/routing/NetZoneImpl.hpp>
#include <simgrid/s4u/Actor.hpp>
#include <simgrid/s4u/Comm.hpp>
#include <simgrid/s4u/Engine.hpp>
#include <simgrid/s4u/Host.hpp>
#include <simgrid/s4u/Mailbox.hpp>
#include <simgrid/s4u/Semaphore.hpp>
#include <string>
#include <utility>

namespace hccl::simulation {
namespace {

namespace s4u = simgrid::s4u;
namespace routing = simgrid::kernel::routing;

// Routes by table. SimGrid's own zones would need memory for every pair of ranks.
class Zone final : public routing::NetZoneImpl {
 public:
  explicit Zone(const Fabric::Layout& layout) : NetZoneImpl("job") {
    for (int rank = 0; rank < layout.ranks; ++rank) hosts_.push_back(create_host(std::to_string(rank), {1})->seal());
    std::vector<s4u::Link*> links;
    for (const double speed : layout.bytes_per_ns) {
      links.push_back(create_link(std::to_string(links.size()), {speed})->seal());
    }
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
//
// The caller's code runs in timers, and two actors on each rank make its transfers. Comm::sendto_async() would need no
// actors, but in SimGrid 3.32 the end of each such transfer searches a list of all of them.
class SimGridFabric final : public Fabric {
 public:
  explicit SimGridFabric(const Layout& layout) : layout_(layout), ranks_(static_cast<size_t>(layout.ranks)) {
    for (const char* setting : {"network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0",
                                "contexts/stack-size:128", "contexts/guard-size:0"}) {
      s4u::Engine::set_config(setting);
    }
    s4u::Engine::set_config(SIMGRID_VERSION < 33400 ? "surf/precision" : "precision/timing", layout.resolution_ns);
    zone_ = new Zone(layout);  // the engine owns it
    for (uint32_t route = 0; route < layout.routes.size(); ++route) {
      const bool has_links = !layout.routes[route].links.empty();
      routes_.push_back({has_links ? s4u::Mailbox::by_name(std::to_string(route)) : nullptr});
      if (has_links) rank(layout.routes[route].to).incoming.push_back(route);
    }
  }

  double now() const override { return s4u::Engine::get_clock(); }

  void at(double time, std::function<void()> event) override {
    ++unfinished_;
    simgrid::kernel::timer::Timer::set(std::max(time, now()), [this, event = std::move(event)] {
      event();
      --unfinished_;
      if (unfinished_ == 0) is_over_->release();
    });
  }

  void start_transfer(uint32_t route, uint64_t bytes) override {
    ++unfinished_;
    Rank& sender = rank(layout_.routes[route].from);
    sender.orders.push_back({route, bytes});
    if (sender.orders.size() == 1) sender.has_orders->release();
  }

  void run(std::function<void(uint32_t)> transfer_ended) override {
    transfer_ended_ = std::move(transfer_ended);
    for (int index = 0; index < layout_.ranks; ++index) {
      Rank& its = rank(index);
      s4u::Actor::create("send", zone_->host(index), [this, &its] { keep_sending(its); })->daemonize();
      if (its.incoming.empty()) continue;
      s4u::Actor::create("receive", zone_->host(index), [this, &its] { keep_receiving(its); })->daemonize();
    }
    s4u::Actor::create("end", zone_->host(0), [this] { is_over_->acquire(); });
    engine_.run();
  }

 private:
  struct Order {
    uint32_t route;
    uint64_t bytes;
  };

  struct Rank {
    std::vector<uint32_t> incoming;
    std::vector<Order> orders;
    s4u::SemaphorePtr has_orders = s4u::Semaphore::create(0);
  };

  struct RouteState {
    s4u::Mailbox* mailbox;
    s4u::CommPtr last_send{};
  };

  Rank& rank(int index) { return ranks_[static_cast<size_t>(index)]; }

  [[noreturn]] void keep_sending(Rank& self) {
    for (;;) {
      self.has_orders->acquire();
      for (const Order order : std::exchange(self.orders, {})) {
        RouteState& route = routes_[order.route];
        if (route.last_send) route.last_send->wait();  // it has ended, and this frees it
        route.last_send = route.mailbox->put_async(&route, order.bytes);
      }
    }
  }

  [[noreturn]] void keep_receiving(const Rank& self) {
    RouteState* payload = nullptr;
    std::vector<s4u::CommPtr> receives;
    for (const uint32_t route : self.incoming) receives.push_back(routes_[route].mailbox->get_async(&payload));
    for (;;) {
      const auto index = static_cast<size_t>(s4u::Comm::wait_any(receives));
      const uint32_t route = self.incoming[index];
      at(now(), [this, route] { transfer_ended_(route); });
      --unfinished_;
      receives[index] = routes_[route].mailbox->get_async(&payload);
    }
  }

  const Layout& layout_;
  s4u::Engine engine_{"hccl"};
  Zone* zone_ = nullptr;
  std::vector<Rank> ranks_;
  std::vector<RouteState> routes_;
  std::function<void(uint32_t)> transfer_ended_;
  size_t unfinished_ = 0;  // timers and transfers
  s4u::SemaphorePtr is_over_ = s4u::Semaphore::create(0);
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Fabric* hccl_make_fabric_1(const Fabric::Layout& layout) {
  xbt_log_control_set("root.threshold:error");
  return new SimGridFabric(layout);
}

}  // namespace hccl::simulation
