#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "tcp/rail.h"

namespace hccl::tcp {

// Hands each message to the kernel at once, and queues what the kernel does not take. Flow control is TCP's own: when
// the socket is full and kQueueLength messages are queued, the caller sees backpressure.
class TcpOutlet final : public platform::Outlet {
 public:
  TcpOutlet(int peer, std::span<Rail> rails, const platform::RailWeights& weights, size_t max_message_bytes);

  std::byte* reserve(size_t bytes) noexcept override;
  ZeroCopy try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept override;
  void commit(platform::Label label) noexcept override;
  platform::Progress flush() noexcept override;
  bool progress() noexcept override;
  void abandon() noexcept override { close(); }
  int awaited_peer() const noexcept override { return peer_; }

  // Sends nothing more, so that no queued zero-copy buffer is read again.
  void close() noexcept;
  bool is_closed() const { return is_closed_; }

  // These are about the rails that have bytes queued.
  void add_events(std::pmr::vector<pollfd>& events) const;
  const Rail* ended_rail() const;

 private:
  static constexpr size_t kQueueLength = 8;

  struct Queued {
    Header header;
    std::span<const std::byte> payload;
    std::array<uint64_t, kMaxRails> ends;  // the byte position on each rail's socket
  };

  // How far a rail has come. Messages count from 0.
  struct Position {
    uint64_t message = 0;
    size_t bytes = 0;
  };

  uint64_t oldest_queued() const;
  bool has_capacity() noexcept;
  void stripe(Queued& message) const;
  bool push(size_t rail) noexcept;
  bool try_reset_queue(size_t max_copy_bytes) noexcept;
  bool is_behind(size_t rail) const { return !is_closed_ && positions_[rail].message < committed_; }

  int peer_;
  std::span<Rail> rails_;
  const platform::RailWeights& weights_;
  size_t max_message_bytes_;
  std::unique_ptr<std::byte[]> slots_;  // one for each place in the queue; only a backlog touches more than the first
  std::array<Queued, kQueueLength> queue_{};
  uint64_t committed_ = 0;
  std::array<Position, kMaxRails> positions_{};
  bool is_closed_ = false;
};

}  // namespace hccl::tcp
