#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "verbs/hca.h"
#include "verbs/offer.h"
#include "verbs/protocol.h"

namespace hccl::verbs {

// One reliable-connection (RC) queue pair of a link, over one pair of ports. It carries both directions, takes requests
// of any length, and feeds them to the device within its limits.
class Rail {
 public:
  // Counts requests. They complete in order.
  using Ticket = uint64_t;

  struct Memory {
    ibv_sge as_element() const {
      return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()), key};
    }

    std::span<const std::byte> bytes;
    uint32_t key = 0;
  };

  // `rings` starts with the one that the peer writes.
  Rail(const Port& port, ibv_comp_channel& channel, std::span<std::byte> rings);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;

  PortOffer offer() const;
  void connect(const Offer& peer, const PortOffer& theirs, const VerbsSettings& settings);

  const Port& port() const { return port_; }
  uint32_t megabits() const { return megabits_; }
  uint32_t rings_key() const { return rings_->lkey; }
  uint32_t peers_ring_key() const { return peers_ring_key_; }

  // These only queue. All that flush() finds goes to the device in one batch.
  Ticket write(Memory from, size_t offset_in_ring, std::optional<ImmData> imm_data = {}) noexcept;
  Ticket read(Memory into, uint64_t address, uint32_t key) noexcept;
  void flush() noexcept;

  // Passes each ImmData that has arrived to `on_imm_data`. True if there was any completion.
  bool poll(auto on_imm_data) noexcept;

  bool has_completed(Ticket ticket) const { return completed_ >= ticket; }
  bool is_idle() const { return completed_ == queued_; }
  platform::RailWeights::Sample sample() const;

  // Whether nothing is in flight, and nothing has moved since this was last asked. What keepalive() sends does not
  // count.
  bool is_quiescent() noexcept;

  // For a rail that is waited for: keeps a request under way, and fails if none completes within `timeout`.
  void keepalive(Time now, Duration timeout) noexcept;

  // Ends all traffic. What has arrived can still be polled.
  void close(const char* reason) noexcept;
  const char* failure() const { return failure_; }

  // Has the next completion make an event on the channel, unless one is due already.
  void arm() noexcept;
  void on_event() noexcept { is_armed_ = false; }

 private:
  struct Request {
    ibv_wr_opcode opcode;
    ibv_sge local;
    uint64_t address;
    uint32_t key;
    ImmData imm_data;
  };

  void create_queue_pair();
  void change_state(ibv_qp_attr attributes, int mask, std::string_view action);
  Ticket enqueue(Request rest) noexcept;
  void post_receives() noexcept;

  const Port& port_;
  int send_depth_;
  OwnedRegistration rings_;
  std::unique_ptr<ibv_cq, Drop<&Library::destroy_cq>> completions_;
  std::unique_ptr<ibv_qp, Drop<&Library::destroy_qp>> queue_pair_;  // goes first: it uses both above
  uint32_t max_inline_bytes_ = 0;
  uint32_t first_packet_;

  uint64_t peers_ring_ = 0;
  uint32_t peers_ring_key_ = 0;
  uint32_t max_transfer_bytes_ = 0;
  uint32_t megabits_ = 0;

  std::vector<Request> backlog_;
  std::vector<uint64_t> bytes_up_to_;  // each ticket that may be the latest completed one, or later
  Ticket queued_ = 0;
  Ticket posted_ = 0;
  Ticket completed_ = 0;
  int missing_receives_ = kReceiveDepth;
  const char* failure_ = nullptr;

  Ticket last_wanted_ = 0;
  bool has_moved_ = false;
  std::optional<Ticket> keepalive_completed_;
  Time keepalive_since_;
  bool is_armed_ = false;
};

// NOLINTNEXTLINE(bugprone-exception-escape): the library has been loaded by now
bool Rail::poll(auto on_imm_data) noexcept {
  constexpr int kBatch = 16;
  std::array<ibv_wc, kBatch> batch;
  bool has_news = false;
  for (int count = kBatch; count == kBatch;) {
    count = ibv_poll_cq(completions_.get(), kBatch, batch.data());
    if (count < 0) close("its completion queue cannot be read");
    for (const ibv_wc& completion : std::span(batch.data(), static_cast<size_t>(std::max(count, 0)))) {
      has_news = true;
      if (completion.status != IBV_WC_SUCCESS) {
        close(library().wc_status_str(completion.status));
      } else if ((completion.opcode & IBV_WC_RECV) != 0) {
        ++missing_receives_;
        has_moved_ = true;
        on_imm_data(std::bit_cast<ImmData>(completion.imm_data));
      } else {
        completed_ = completion.wr_id;
      }
    }
  }
  if (has_news) post_receives();
  flush();
  return has_news;
}

}  // namespace hccl::verbs
