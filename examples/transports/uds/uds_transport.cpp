#include "uds/uds_transport.h"

namespace hccl::uds {

std::unique_ptr<NetworkTransport> open_transport(const NetworkTransport::Setup& setup) {
  return std::make_unique<UdsTransport>(setup);
}

std::string UdsTransport::offer(int peer, Lane lane) {
  handshakes_.try_emplace({peer, lane}, peer, sizes_);
  return handshakes_.at({peer, lane}).offer();
}

void UdsTransport::accept(int peer, Lane lane, std::string_view peers_offer) {
  handshakes_.at({peer, lane}).accept(peers_offer);
}

bool UdsTransport::is_ready(int peer, Lane lane) {
  Handshake& handshake = handshakes_.at({peer, lane});
  if (!handshake.is_ready()) return false;
  Connection connection = handshake.finish();
  handshakes_.erase({peer, lane});
  const std::lock_guard lock(mutex_);
  connections_.try_emplace({peer, lane}, std::move(connection));
  return true;
}

void UdsTransport::discard(int peer, Lane lane) noexcept {
  handshakes_.erase({peer, lane});
  const std::lock_guard lock(mutex_);
  connections_.erase({peer, lane});
}

Connection& UdsTransport::connection_to(int peer, Lane lane) {
  const std::lock_guard lock(mutex_);
  return connections_.at({peer, lane});
}

void UdsTransport::add_events(std::pmr::vector<pollfd>& events) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, connection] : connections_) connection.add_events(events);
}

std::optional<NetworkTransport::LinkError> UdsTransport::find_link_error() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, connection] : connections_) {
    if (const std::optional<std::string> reason = connection.find_error()) return LinkError{key.first, *reason};
  }
  return std::nullopt;
}

bool UdsTransport::is_quiescent() noexcept {
  const std::lock_guard lock(mutex_);
  bool all_are = true;
  for (auto& [key, connection] : connections_) all_are &= connection.is_quiescent();
  return all_are;
}

}  // namespace hccl::uds
