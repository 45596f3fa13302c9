#include "control/connect/link_negotiator.h"

#include <fmt/format.h>

#include <cmath>

namespace hccl::control {

template <MessageType Type>
struct RawMessage {
  static constexpr auto kType = Type;
  std::vector<char> bytes;
};

LinkNegotiator::LinkNegotiator(ControlBus& bus, const PeerRoutes& peer_routes, const Settings& settings,
                               TransportTable& transports, TcpReconnector& reconnector,
                               TcpReconnector::Observer& observer, Drain& drain)
    : peer_routes_(peer_routes),
      may_use_tcp_(settings.transports.tcp),
      transports_(transports),
      reconnector_(reconnector),
      send_([&bus, &drain](int peer, std::string_view message) {
        // Data may follow some of these messages at once, and the peer cannot read it until it has the message. So the
        // drain must deliver them as it does data.
        const uint64_t position = bus.connections().send_and_get_offset(peer, message);
        const auto kind = Reader(message).get<MessageType>();
        if (kind == MessageType::kVerbsVerified || kind == MessageType::kFailoverResume ||
            kind == MessageType::kAddedReady) {
          drain.require_messages(peer, position);
        }
      }),
      added_(peer_routes, transports, send_, *this),
      verbs_(transports, send_, *this),
      failover_({peer_routes, transports, verbs_, send_, observer, [this](LaneKey key) { set_up_tcp_rails(key); },
                 may_use_tcp_, settings.host_timeout}) {
  bus.add_observer(*this);
  if (transports.verbs()) transports.verbs()->set_error_doorbell(bus.doorbell());
  const auto handle = [&]<MessageType kType>() {
    bus.on<RawMessage<kType>>([this, &bus](int peer, const RawMessage<kType>& message) {
      if (peer_routes_.peer_table().share_memory(bus.rank(), peer)) throw Malformed();
      if (!bus.peer_states().is_closed(peer))
        on_message(peer, kType, Reader({message.bytes.data(), message.bytes.size()}));
    });
  };
  constexpr auto kFirst = static_cast<size_t>(MessageType::kTcpRequest);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (handle.template operator()<static_cast<MessageType>(kFirst + kIndex)>(), ...);
  }
  (std::make_index_sequence<static_cast<size_t>(MessageType::kCount) - kFirst>());
}

void LinkNegotiator::on_connected(int peer) {
  connected_.insert(peer);
  for (size_t lane = 0; lane < platform::kLanes; ++lane) {
    if (const LaneKey key{peer, static_cast<platform::Lane>(lane)}; requested_.erase(key) > 0) added_.start(key);
  }
}

void LinkNegotiator::on_peer_closed(int peer) {
  connected_.erase(peer);
  added_.on_peer_exit(peer);
  verbs_.on_peer_exit(peer);
  failover_.on_peer_exit(peer);
}

void LinkNegotiator::request(int peer, platform::Lane lane) {
  if (transports_.transport_for(peer, lane)) return;
  connected_.contains(peer) ? added_.start({peer, lane}) : static_cast<void>(requested_.emplace(peer, lane));
}

void LinkNegotiator::on_none_agreed(LaneKey key, std::span<const std::string> refusals) {
  if (transports_.verbs() && !peer_routes_.peer_table().address_of(key.first).rdma_ports.empty()) {
    if (!verbs_.has_started(key)) verbs_.start(key);
    return;
  }
  if (may_use_tcp_) return begin_tcp(key);
  throw Error(
      hcclInvalidUsage, "cannot reach {}, and HCCL_TRANSPORTS rules out tcp: {}",
      peer_routes_.peer_table().describe(key.first),
      refusals.empty() ? "the two ranks have no other transport in common" : fmt::to_string(fmt::join(refusals, "; ")));
}

void LinkNegotiator::on_verbs_connected(LaneKey key, verbs::Connection connection) {
  if (failover_.is_watching(key)) return failover_.on_verbs_connected(key, std::move(connection));
  failover_.watch(key, transports_.verbs()->attach(key.first, key.second, std::move(connection)));
  finish(key, *transports_.verbs(), "verbs");
}

void LinkNegotiator::on_verbs_failed(LaneKey key, const Error& reason) {
  if (failover_.is_watching(key)) return failover_.on_verbs_failed(key, reason);
  const std::string peer = peer_routes_.peer_table().describe(key.first);
  if (!may_use_tcp_) {
    throw Error(reason.code(), "cannot reach {} over verbs, and HCCL_TRANSPORTS rules out tcp: {}", peer,
                reason.what());
  }
  warn_once("verbs",
            fmt::format("rank {} uses TCP to {}, because verbs failed: {}", peer_routes_.rank(), peer, reason.what()));
  begin_tcp(key);
}

void LinkNegotiator::begin_tcp(LaneKey key) {
  peer_routes_.leads(key.first) ? set_up_tcp_rails(key)
                                : send_(key.first, encode(MessageType::kTcpRequest, key.second));
}

void LinkNegotiator::set_up_tcp_rails(LaneKey key) {
  if (transports_.tcp().has(key.first, key.second)) return;
  const std::vector<net::Route> routes = peer_routes_.rails(key.first);
  const size_t ours = net::nics_of(peer_routes_.interfaces()).size();
  const size_t theirs = net::nics_of(peer_routes_.peer_table().address_of(key.first).interfaces).size();
  if (ours != theirs && !routes.empty()) {
    warn_once("rails", fmt::format("rank {} has {} network interfaces but {} has {}; using the {} in common. "
                                   "HCCL_SOCKET_IFNAME chooses them",
                                   peer_routes_.rank(), ours, peer_routes_.peer_table().describe(key.first), theirs,
                                   routes.size()));
  }
  Writer message;
  message.put(MessageType::kTcpRails).put(key.second);
  for (const net::Route& route : routes) {
    route.to.write(message);
    route.from.write(message);
    message.put(route.speed);
  }
  send_(key.first, message.take());
  attach_rails(key, routes);
}

void LinkNegotiator::accept_tcp_rails(LaneKey key, Reader& message) {
  std::vector<net::Route> routes;
  while (!message.at_end()) {
    net::Route& route = routes.emplace_back();
    route.from = net::Address::read(message).with_port(0);
    route.to = net::Address::read(message).with_port(peer_routes_.peer_table().address_of(key.first).port);
    route.speed = message.get<double>();
    if (!std::isnormal(route.speed) || route.speed < 0 || routes.size() > tcp::kMaxRails) throw Malformed();
  }
  if (!transports_.tcp().has(key.first, key.second)) attach_rails(key, routes);
}

// With no pair of NICs to name, one rail takes any path.
void LinkNegotiator::attach_rails(LaneKey key, std::span<const net::Route> routes) {
  int index =
      TcpReconnector::kControlConnection + 1 + static_cast<int>(static_cast<size_t>(key.second) * tcp::kMaxRails);
  std::vector<tcp::Rail> rails;
  for (const net::Route& route : routes) rails.push_back({reconnector_.open(key.first, index++, route), route.speed});
  if (rails.empty()) rails.push_back({reconnector_.open(key.first, index), topology::kSpeedWhenUnknown});
  const std::string how = fmt::format("tcp, {} rail{}", rails.size(), rails.size() == 1 ? "" : "s");
  transports_.tcp().attach(key.first, key.second, std::move(rails));
  if (!failover_.is_watching(key)) finish(key, transports_.tcp(), how);
}

void LinkNegotiator::finish(LaneKey key, platform::Transport& transport, std::string_view how) {
  log({LogLevel::kInfo, kLogInit | kLogP2p | kLogShm | kLogNet}, "rank {} reaches rank {} over {}", peer_routes_.rank(),
      key.first, how);
  transports_.assign(key.first, key.second, transport);
}

void LinkNegotiator::on_message(int peer, MessageType kind, Reader message) {
  const LaneKey key{peer, message.get<platform::Lane>()};
  if (static_cast<size_t>(key.second) >= platform::kLanes) throw Malformed();
  if (kind == MessageType::kTcpRequest) return set_up_tcp_rails(key);
  if (kind == MessageType::kTcpRails) return accept_tcp_rails(key, message);
  if (AddedNegotiator::handles(kind)) return added_.on_message(key, kind, message);
  kind < MessageType::kFailoverSuspend ? verbs_.on_message(key, kind, message)
                                       : failover_.on_message(key, kind, message);
}

void LinkNegotiator::add_waits(net::Poller& poller) const {
  added_.add_waits(poller);
  verbs_.add_waits(poller);
  failover_.add_waits(poller);
}

void LinkNegotiator::advance() {
  added_.advance();
  failover_.advance();
  verbs_.advance();
}

void LinkNegotiator::warn_once(const std::string& topic, const std::string& text) {
  if (warned_.insert(topic).second) log(LogLevel::kWarn, "{}", text);
}

}  // namespace hccl::control
