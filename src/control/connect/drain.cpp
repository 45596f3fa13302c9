#include "control/connect/drain.h"

#include <algorithm>

#include "base/log.h"

namespace hccl::control {
namespace {

// poll() does not report TCP acknowledgements, so the drain checks for them periodically.
constexpr Duration kAcknowledgementPollPeriod = std::chrono::milliseconds(10);
constexpr Duration kBeforeDrainWarning = std::chrono::seconds(5);

uint64_t undelivered_before(tcp::ResumableSocket& connection, uint64_t position) {
  return position - std::min(position, connection.counts().delivered);
}

}  // namespace

Drain::Drain(ControlBus& bus, const PeerRoutes& peer_routes, const TcpReconnector& reconnector)
    : bus_(bus), peer_routes_(peer_routes), reconnector_(reconnector) {
  bus.on<DrainAck>(std::bind_front(&Drain::on_ack, this));
}

void Drain::require_messages(int peer, uint64_t position) {
  if (const auto found = peers_.find(peer); found != peers_.end()) found->second.required_message_bytes = position;
}

void Drain::on_ack(int peer, const DrainAck& ack) const {
  const TcpReconnector::Connections connections = reconnector_.connections_of(peer);
  for (const auto& [index, bytes] : ack.received) {
    if (const auto found = connections.find(index); found != connections.end()) found->second->confirm(bytes);
  }
}

void Drain::add_waits(net::Poller& poller) const {
  if (started_at_) poller.wake_by(Clock::now() + kAcknowledgementPollPeriod);
}

void Drain::send_request(int rank, Peer& peer, bool needs_data) {
  const TcpReconnector::Connections connections = reconnector_.connections_of(rank);
  DrainRequest request;
  for (const auto& [index, connection] : connections) {
    const tcp::ResumableSocket::Counts counts = connection->counts();
    if (!needs_data || index == TcpReconnector::kControlConnection || counts.delivered == counts.sent) continue;
    request.sent.push_back({index, counts.sent});
    peer.rails.push_back({connection, counts.sent});
  }
  peer.control = {connections.at(TcpReconnector::kControlConnection), bus_.send_and_get_offset(rank, request)};
}

bool Drain::is_awaited(int rank, Peer& peer, const Timeouts& timeouts) {
  const bool needs_data = timeouts.for_data != Duration::zero() && !bus_.peer_states().has_disconnected(rank);
  const bool is_closed = bus_.peer_states().is_closed(rank);
  if (!peer.control.connection) send_request(rank, peer, needs_data);
  if (!needs_data) {
    peer.rails.clear();
    peer.required_message_bytes = 0;
  }
  uint64_t missing = is_closed ? 0 : undelivered_before(*peer.control.connection, peer.required_message_bytes);
  bool may_deliver = missing > 0;
  for (const auto& [connection, position] : peer.rails) {
    const uint64_t bytes = undelivered_before(*connection, position);
    missing += bytes;
    may_deliver |= bytes > 0 && connection->can_send();
  }
  const Time now = Clock::now();
  if (missing < peer.min_missing_bytes) {
    peer.min_missing_bytes = missing;
    peer.progressed_at = now;
  }
  const Duration waited = now - peer.progressed_at;
  if (may_deliver && waited < timeouts.for_data) return true;
  // The peer's DrainAck or Disconnect may yet make up for a rail that has ended.
  const bool needs_control = missing > 0 || undelivered_before(*peer.control.connection, peer.control.position) > 0;
  if (needs_control && !is_closed && waited < timeouts.for_messages) return true;

  if (missing > 0 && !failure_) {
    failure_ = Error(hcclRemoteError, "what rank {} last sent to {} may not have arrived: that process {}",
                     peer_routes_.rank(), peer_routes_.peer_table().describe(rank),
                     may_deliver ? "has been stopped or unreachable for HCCL_HOST_TIMEOUT" : "is gone or unreachable");
  }
  return false;
}

bool Drain::advance(const Timeouts& timeouts) {
  if (!started_at_) started_at_ = Clock::now();
  for (auto next = peers_.begin(); next != peers_.end();) {
    next = is_awaited(next->first, next->second, timeouts) ? std::next(next) : peers_.erase(next);
  }
  if (peers_.empty()) {
    started_at_.reset();
    return true;
  }
  if (Clock::now() - *started_at_ > kBeforeDrainWarning && !has_warned_) {
    has_warned_ = true;
    log(LogLevel::kWarn, "rank {}: destroy waits for up to HCCL_HOST_TIMEOUT until {} has what was sent to it",
        peer_routes_.rank(), peer_routes_.peer_table().describe(peers_.begin()->first));
  }
  return false;
}

}  // namespace hccl::control
