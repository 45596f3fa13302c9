#pragma once

#include <map>
#include <mutex>

#include "platform/link/added_transport.h"
#include "uds/links.h"

namespace hccl::uds {

// Unix sockets, for ranks that count as being on different hosts but share a kernel and a network namespace.
class UdsTransport : public platform::AddedTransport {
 public:
  explicit UdsTransport(const Setup& setup)
      : platform::AddedTransport(setup), max_message_bytes_(setup.max_message_bytes), slots_(2 * setup.slots) {}

  std::string offer(int peer, platform::Lane lane) override;
  void accept(int peer, platform::Lane lane, std::string_view peers_offer) override;
  bool is_ready(int peer, platform::Lane lane) override;
  void discard(int peer, platform::Lane lane) noexcept override;

  Capabilities capabilities() const noexcept override { return {.queues_messages = true}; }
  platform::Inlet& inlet(int peer, platform::Lane lane) override { return link(peer, lane).inlet; }
  platform::Outlet& outlet(std::span<const int> peers, platform::Lane lane) override {
    return link(peers.front(), lane).outlet;
  }
  void cancel_zero_copy() noexcept override {}  // its links never use zero-copy

  void add_events(std::pmr::vector<pollfd>& events) override;
  std::optional<LinkError> find_link_error() override;
  bool is_quiescent() noexcept override;

 private:
  using Key = std::pair<int, platform::Lane>;
  struct Handshake {
    Fd listener;
    Fd outgoing;
  };
  struct Link {
    SocketInlet inlet;
    SocketOutlet outlet;
  };

  Link& link(int peer, platform::Lane lane);

  size_t max_message_bytes_;
  size_t slots_;
  std::map<Key, Handshake> handshakes_;  // the control thread's own
  std::mutex mutex_;                     // that thread adds to `links_` while another walks it
  std::map<Key, std::unique_ptr<Link>> links_;
};

}  // namespace hccl::uds
