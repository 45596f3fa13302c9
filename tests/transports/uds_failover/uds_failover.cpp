// The example's sockets, as a transport with failover.
#include <cerrno>
#include <cstdlib>

#include "platform/link/failover_transport.h"
#include "uds/handshake.h"

namespace hccl::uds_failover {

using platform::Lane;
using platform::NetworkTransport;

namespace {

class SocketPath : public platform::Path {
 public:
  explicit SocketPath(uds::Connection connection) : connection_(std::move(connection)) {}

  platform::Inlet& inlet() override { return connection_.inlet; }
  platform::Outlet& outlet() override { return connection_.outlet; }
  // What the kernel has taken, the peer can read even after a shutdown.
  size_t undelivered() const noexcept override { return connection_.outlet.queued(); }
  std::optional<std::string> find_error(Time /*now*/) override { return connection_.find_error(); }
  // Only the end of the stream is a fault of the path.
  std::optional<std::string> fatal_error() const override {
    const int error_number = connection_.inlet.link_error();
    return error_number == 0 || error_number == ECONNRESET ? std::nullopt : connection_.find_error();
  }
  bool is_quiescent() noexcept override { return connection_.is_quiescent(); }
  void add_events(std::pmr::vector<pollfd>& events) override { connection_.add_events(events); }

 protected:
  const uds::Connection& connection() const { return connection_; }

 private:
  uds::Connection connection_;
};

// For a process with TEST_LOSE_ACKS: it waits for ever to hear that its latest message has arrived.
class UnacknowledgedPath final : public SocketPath {
 public:
  using SocketPath::SocketPath;

  size_t undelivered() const noexcept override { return connection().outlet.sent() > 0 ? 1 : 0; }
  bool is_quiescent() noexcept override { return false; }
};

class UdsFailoverTransport final : public platform::FailoverTransport {
 public:
  explicit UdsFailoverTransport(const Setup& setup)
      : FailoverTransport(setup), sizes_{setup.max_message_bytes, 2 * setup.slots} {}

  std::string offer(int peer, Lane lane) override {
    handshakes_.try_emplace({peer, lane}, peer, sizes_);
    return handshakes_.at({peer, lane}).offer();
  }
  void accept(int peer, Lane lane, std::string_view peers_offer) override {
    handshakes_.at({peer, lane}).accept(peers_offer);
  }
  bool is_ready(int peer, Lane lane) override { return handshakes_.at({peer, lane}).is_ready(); }
  void discard(int peer, Lane lane) noexcept override { handshakes_.erase({peer, lane}); }

  std::unique_ptr<platform::Path> take_path(int peer, Lane lane) override {
    uds::Connection connection = handshakes_.at({peer, lane}).finish();
    discard(peer, lane);
    if (std::getenv("TEST_LOSE_ACKS")) return std::make_unique<UnacknowledgedPath>(std::move(connection));
    return std::make_unique<SocketPath>(std::move(connection));
  }

 private:
  uds::BufferSizes sizes_;
  std::map<platform::LaneKey, uds::Handshake> handshakes_;
};

}  // namespace

std::unique_ptr<NetworkTransport> open_transport(const NetworkTransport::Setup& setup) {
  return std::make_unique<UdsFailoverTransport>(setup);
}

}  // namespace hccl::uds_failover
