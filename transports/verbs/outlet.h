#pragma once

#include "verbs/mr_table.h"

namespace hccl::verbs {

// Writes each message to the peer's ring, from its own or from the caller's buffer. A registered payload that the peer
// only stores goes by rendezvous instead: the peer reads it straight to its destination.
class VerbsOutlet final : public platform::Outlet {
 public:
  VerbsOutlet(int peer, Connection& connection, MrTable& mr_table)
      : peer_(peer), connection_(connection), mr_table_(mr_table) {}

  std::byte* reserve(size_t bytes) noexcept override;
  ZeroCopy try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept override;
  void commit(platform::Label label) noexcept override;
  platform::Progress flush() noexcept override;
  void abandon() noexcept override { connection_.stop_awaiting(); }
  size_t unflushed() const noexcept override { return committed_ - finished_; }
  int awaited_peer() const noexcept override { return peer_; }

  void cancel_zero_copy() noexcept;

 private:
  struct PendingSend {
    std::span<const std::byte> payload;
    std::shared_ptr<const MemoryRegion> region;  // if the payload is the caller's
    bool is_read_by_peer = false;
  };

  struct Sent {
    uint64_t position = 0;
    Connection::Tickets tickets{};
    uint64_t zero_copy_sends = 0;  // it is finished once the peer has acknowledged this many
    std::shared_ptr<const MemoryRegion> region;
  };

  bool has_credit(size_t bytes) noexcept;
  bool fits(size_t bytes) const;
  bool collect_finished() noexcept;
  Connection::Tickets write_payload(std::byte* slot, Delivery delivery) noexcept;
  Rail::Ticket write_descriptor(std::byte* slot) noexcept;

  int peer_;
  Connection& connection_;
  MrTable& mr_table_;

  PendingSend pending_;
  std::array<Sent, kWindow> window_;
  uint64_t position_ = 0;
  uint64_t committed_ = 0;
  uint64_t finished_ = 0;
  uint64_t zero_copy_sends_ = 0;
};

}  // namespace hccl::verbs
