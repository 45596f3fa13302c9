#include "control/connect/drain_acks.h"

#include <algorithm>

namespace hccl::control {
namespace {

constexpr Duration kRelayedAckPeriod = std::chrono::milliseconds(150);  // under the TcpReconnector's wake-up period
// The application may read the requested bytes first, which no event reports, so requests are polled.
constexpr Duration kRequestPollPeriod = std::chrono::milliseconds(10);

}  // namespace

DrainAcks::DrainAcks(ControlBus& bus, const TcpReconnector& reconnector) : bus_(bus), reconnector_(reconnector) {
  bus.on<DrainRequest>(std::bind_front(&DrainAcks::on_request, this));
}

void DrainAcks::on_request(int peer, const DrainRequest& request) {
  const TcpReconnector::Connections connections = reconnector_.connections_of(peer);
  Positions positions;
  for (const auto& [index, position] : request.sent) {
    const auto connection = connections.find(index);
    if (connection == connections.end()) throw Malformed();
    connection->second->request_read_ahead(position);
    positions[connection->second] = position;
  }
  requests_[peer] = std::move(positions);
}

void DrainAcks::add_waits(net::Poller& poller) const {
  if (!requests_.empty()) poller.wake_by(Clock::now() + kRequestPollPeriod);
}

void DrainAcks::send_ack(int peer) const {
  DrainAck ack;
  for (const auto& [index, connection] : reconnector_.connections_of(peer)) {
    ack.received.push_back({index, connection->counts().received});
  }
  bus_.send(peer, ack);
}

void DrainAcks::ack_relayed() {
  for (const int peer : reconnector_.relayed_peers()) {
    uint64_t bytes = 0;
    for (const auto& [index, connection] : reconnector_.connections_of(peer)) {
      if (index != TcpReconnector::kControlConnection) bytes += connection->counts().received;
    }
    if (reported_bytes_[peer] == bytes) continue;
    reported_bytes_[peer] = bytes;
    send_ack(peer);
  }
}

void DrainAcks::advance() {
  const auto is_settled = [](const auto& request) {
    const auto& [connection, position] = request;
    return connection->counts().received >= position || !connection->can_send();
  };
  std::erase_if(requests_, [&](const auto& entry) {
    if (!std::ranges::all_of(entry.second, is_settled)) return false;
    send_ack(entry.first);
    bus_.peer_states().expect_exit(entry.first);
    return true;
  });
  if (const Time now = Clock::now(); now >= next_relayed_ack_) {
    next_relayed_ack_ = now + kRelayedAckPeriod;
    ack_relayed();
  }
}

}  // namespace hccl::control
