#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>

#include "platform/link/failover_transport.h"
#include "verbs/completion_channels.h"
#include "verbs/handshake.h"
#include "verbs/mr_table.h"
#include "verbs/ports.h"

namespace hccl::verbs {

// The inter-node transport over RDMA (InfiniBand or RoCE); see protocol.h. Each lane to a peer has queue pairs and
// rings of its own, so a full one holds up no other.
class VerbsTransport final : public platform::FailoverTransport {
 public:
  VerbsTransport(const Setup& setup, std::shared_ptr<Ports> ports);
  ~VerbsTransport() override;

  std::string offer(int peer, platform::Lane lane) override;
  // Starts a thread, because connecting on RoCE waits a second for each address that does not answer.
  void accept(int peer, platform::Lane lane, std::string_view peers_offer) override;
  bool has_accepted(int peer, platform::Lane lane) override;
  // Probes the rails until data has really crossed, or a deadline has passed.
  bool is_ready(int peer, platform::Lane lane) override;
  std::unique_ptr<platform::Path> take_path(int peer, platform::Lane lane) override;
  void discard(int peer, platform::Lane lane) noexcept override;
  bool is_expected_to_connect() const noexcept override { return true; }
  bool may_fall_back() const noexcept override { return !has_device_memory_; }

  Capabilities capabilities() const noexcept override { return {.queues_messages = true, .registers_buffers = true}; }
  void register_buffers(const Buffers& buffers) noexcept override;
  void deregister_buffers(const Buffers& buffers) noexcept override;
  bool register_device_memory(std::span<std::byte> memory) override;
  void tick(Time now) override;
  void add_events(std::pmr::vector<pollfd>& events) override;

 private:
  struct Attempt {
    bool is_accepting() const;

    std::unique_ptr<Handshake> handshake;
    std::future<void> acceptance{};  // goes first: its destructor waits for the thread, which uses the handshake
    std::optional<Connection> connection{};
  };

  void report_rails(int peer, const Connection& connection, size_t ports_of_peer);
  void before_arming() noexcept override { channels_.drain(); }

  std::shared_ptr<Ports> ports_;
  size_t max_message_bytes_;
  MrTable mr_table_;
  CompletionChannels channels_;                 // guarded by mutex()
  std::atomic<bool> has_device_memory_{false};  // which only the NICs can reach

  // The control thread's.
  std::map<platform::LaneKey, Attempt> attempts_;
  std::multimap<platform::LaneKey, Attempt> discarded_;  // until their threads have ended
  bool has_warned_of_rails_ = false;
};

}  // namespace hccl::verbs
