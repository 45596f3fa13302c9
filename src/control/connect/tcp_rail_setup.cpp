#include "control/connect/tcp_rail_setup.h"

#include <cassert>
#include <cmath>

#include "base/log.h"

namespace hccl::control {

TcpRailSetup::TcpRailSetup(LaneBus& bus, const PeerRoutes& peer_routes, tcp::TcpTransport& tcp,
                           TcpReconnector& reconnector, OnAttached on_attached)
    : bus_(bus), peer_routes_(peer_routes), tcp_(tcp), reconnector_(reconnector), on_attached_(std::move(on_attached)) {
  bus.on(this, &TcpRailSetup::on_rails);
}

void TcpRailSetup::start(LaneKey key) {
  const auto [peer, lane] = key;
  assert(peer_routes_.leads(peer));
  if (tcp_.has(peer, lane)) return;
  const std::vector<net::Route> routes = peer_routes_.rails(peer);
  warn_of_unequal_nics(peer, routes.size());
  TcpRails message{lane, {}};
  for (const net::Route& route : routes) message.routes.push_back({route.from, route.to, route.speed});
  bus_.send(peer, message);
  attach(key, routes);
}

void TcpRailSetup::warn_of_unequal_nics(int peer, size_t in_common) {
  const PeerTable& peer_table = peer_routes_.peer_table();
  const size_t ours = net::nics_of(peer_routes_.interfaces()).size();
  const size_t theirs = net::nics_of(peer_table.address_of(peer).interfaces).size();
  if (ours == theirs || in_common == 0 || has_warned_) return;
  has_warned_ = true;
  log(LogLevel::kWarn,
      "rank {} has {} network interfaces but {} has {}; using the {} in common. HCCL_SOCKET_IFNAME chooses them",
      peer_routes_.rank(), ours, peer_table.describe(peer), theirs, in_common);
}

void TcpRailSetup::on_rails(LaneKey key, const TcpRails& message) {
  if (message.routes.size() > tcp::kMaxRails) throw Malformed();
  const uint16_t port = peer_routes_.peer_table().address_of(key.first).port;
  std::vector<net::Route> routes;
  for (const TcpRails::Route& route : message.routes) {
    if (!std::isnormal(route.speed) || route.speed < 0) throw Malformed();
    routes.push_back({.to = route.leader.with_port(port), .from = route.follower.with_port(0), .speed = route.speed});
  }
  if (!tcp_.has(key.first, key.second)) attach(key, routes);
}

// With no pair of NICs to name, one rail takes any route.
void TcpRailSetup::attach(LaneKey key, std::span<const net::Route> routes) {
  const auto [peer, lane] = key;
  int index = TcpReconnector::kControlConnection + 1 + static_cast<int>(static_cast<size_t>(lane) * tcp::kMaxRails);
  std::vector<tcp::Rail> rails;
  for (const net::Route& route : routes) {
    rails.push_back({reconnector_.open(peer, index, route), route.speed});
    ++index;
  }
  if (rails.empty()) rails.push_back({reconnector_.open(peer, index), topology::kSpeedWhenUnknown});
  const size_t count = rails.size();
  tcp_.attach(peer, lane, std::move(rails));
  on_attached_(key, count);
}

}  // namespace hccl::control
