#pragma once

#include <map>
#include <mutex>

#include "platform/link/network_transport.h"
#include "uds/handshake.h"

namespace hccl::uds {

using platform::Lane;
using platform::LaneKey;
using platform::NetworkTransport;

// Unix sockets, for ranks that count as being on different hosts but share a kernel and a network namespace.
class UdsTransport : public NetworkTransport {
 public:
  explicit UdsTransport(const Setup& setup)
      : NetworkTransport(setup), sizes_{setup.max_message_bytes, 2 * setup.slots} {}

  std::string offer(int peer, Lane lane) override;
  void accept(int peer, Lane lane, std::string_view peers_offer) override;
  bool is_ready(int peer, Lane lane) override;
  void discard(int peer, Lane lane) noexcept override;

  Capabilities capabilities() const noexcept override { return {.queues_messages = true}; }
  Inlet& inlet(int peer, Lane lane) override { return connection_to(peer, lane).inlet; }
  Outlet& outlet(std::span<const int> peers, Lane lane) override { return connection_to(peers.front(), lane).outlet; }
  void cancel_zero_copy() noexcept override {}  // its links never use zero-copy

  void add_events(std::pmr::vector<pollfd>& events) override;
  std::optional<LinkError> find_link_error() override;
  bool is_quiescent() noexcept override;

 private:
  Connection& connection_to(int peer, Lane lane);

  BufferSizes sizes_;
  std::map<LaneKey, Handshake> handshakes_;  // the control thread's own
  std::mutex mutex_;                         // that thread adds to `connections_` while another walks it
  std::map<LaneKey, Connection> connections_;
};

}  // namespace hccl::uds
