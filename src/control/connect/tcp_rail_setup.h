#pragma once

#include "control/connect/lane_bus.h"
#include "control/connect/tcp_reconnector.h"
#include "control/connect/transport_table.h"

namespace hccl::control {

struct TcpRails {
  struct Route {
    net::Address leader;
    net::Address follower;
    double speed;
  };

  static constexpr auto kType = MessageType::kTcpRails;
  platform::Lane lane;
  std::vector<Route> routes;
};

// Gives a lane its TCP connections, on the control thread. The leader chooses the rails and sends TcpRails. Both ends
// then open one ResumableSocket for each.
class TcpRailSetup {
 public:
  using OnAttached = std::function<void(LaneKey key, size_t rails)>;

  TcpRailSetup(LaneBus& bus, const PeerRoutes& peer_routes, tcp::TcpTransport& tcp, TcpReconnector& reconnector,
               OnAttached on_attached);

  // For the leader. Only the first call for a lane has an effect.
  void start(LaneKey key);

 private:
  void on_rails(LaneKey key, const TcpRails& message);
  void warn_of_unequal_nics(int peer, size_t in_common);
  void attach(LaneKey key, std::span<const net::Route> routes);

  LaneBus& bus_;
  const PeerRoutes& peer_routes_;
  tcp::TcpTransport& tcp_;
  TcpReconnector& reconnector_;
  OnAttached on_attached_;
  bool has_warned_ = false;
};

}  // namespace hccl::control
