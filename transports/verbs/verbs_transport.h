#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "platform/link/transport.h"
#include "platform/wait/doorbell.h"
#include "verbs/failover.h"
#include "verbs/ports.h"

namespace hccl::verbs {

class CompletionChannels;
class Handshake;

// The inter-node transport over RDMA (InfiniBand or RoCE); see protocol.h and failover.h. Each lane to a peer has queue
// pairs and rings of its own, so a full one holds up no other.
class VerbsTransport final : public platform::Transport, platform::Doorbell::Watch {
 public:
  VerbsTransport(std::shared_ptr<Ports> ports, size_t max_message_bytes, platform::Doorbell& doorbell);
  ~VerbsTransport() override;

  // The control thread builds a connection with these, in this order at both ends, while another thread may be using
  // the lanes. Each throws an Error that says why it cannot be built, after which it is discarded.
  // offer() gives what the peer needs to know, in at most 4 KiB.

  // What the peer needs to know, in at most 4 KiB.
  std::string offer(int peer, platform::Lane lane);
  // Gives the accept step as a task, which any thread may run. On RoCE it waits a second for each address that does not
  // answer.
  std::function<void()> make_accept_task(int peer, platform::Lane lane, std::string peers_offer);
  // Polled once both ends have accepted, until data has really crossed or a deadline has passed. Neither end may send
  // before the probe has succeeded at both.
  std::optional<Connection> probe(int peer, platform::Lane lane);
  void discard(int peer, platform::Lane lane) noexcept;

  // Gives a lane its first connection, before its links are asked for.
  Failover& attach(int peer, platform::Lane lane, Connection connection);
  // Call it before attach(). The doorbell rings when a lane has a path error.
  void set_error_doorbell(const platform::Doorbell& error_doorbell) { error_doorbell_ = &error_doorbell; }
  // Whether messages may be in memory that only the NICs can reach.
  bool has_device_memory() const { return has_device_memory_; }

  // On the control thread, a few times a second.
  void tick(Time now);
  // See TransportTable::are_quiescent().
  bool is_quiescent() noexcept;

  std::string_view name() const noexcept override { return "verbs"; }
  Capabilities capabilities() const noexcept override { return {.queues_messages = true, .registers_buffers = true}; }
  platform::Inlet& inlet(int peer, platform::Lane lane) override;
  platform::Outlet& outlet(std::span<const int> peers, platform::Lane lane) override;
  void cancel_zero_copy() noexcept override;
  void cancel_zero_copy_to(int peer, platform::Lane lane) noexcept override;
  void register_buffers(const Buffers& buffers) noexcept override;
  void deregister_buffers(const Buffers& buffers) noexcept override;
  bool register_device_memory(std::span<std::byte> memory) override;
  bool may_still_deliver(int peer, platform::Lane lane) noexcept override;
  std::optional<LinkError> find_link_error() override;

 private:
  using Key = std::pair<int, platform::Lane>;

  bool is_attached(Key key);
  void report_rails(int peer, const Connection& connection, size_t ports_of_peer);
  Failover& link(int peer, platform::Lane lane);
  void set_armed(bool armed) noexcept override;
  void add_events(std::pmr::vector<pollfd>& events) override;

  std::shared_ptr<Ports> ports_;
  size_t max_message_bytes_;
  MrTable mr_table_;
  const platform::Doorbell* error_doorbell_ = nullptr;
  std::atomic<bool> has_device_memory_{false};

  std::mutex mutex_;  // for the channels and the map of links, not for the links in it
  std::unique_ptr<CompletionChannels> channels_;
  std::map<Key, Failover> links_;

  // The control thread's.
  std::map<Key, std::unique_ptr<Handshake>> handshakes_;
  bool has_warned_of_rails_ = false;
};

}  // namespace hccl::verbs
