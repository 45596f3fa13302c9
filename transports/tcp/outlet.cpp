#include "tcp/outlet.h"

#include <algorithm>
#include <cassert>
#include <numeric>

namespace hccl::tcp {

TcpOutlet::TcpOutlet(int peer, std::span<Rail> rails, const platform::RailWeights& weights, size_t max_message_bytes)
    : peer_(peer),
      rails_(rails),
      weights_(weights),
      max_message_bytes_(max_message_bytes),
      slots_(std::make_unique_for_overwrite<std::byte[]>(kQueueLength * max_message_bytes)) {}

uint64_t TcpOutlet::oldest_queued() const {
  return std::ranges::min(std::span(positions_).first(rails_.size()), {}, &Position::message).message;
}

// Restarts the queue at its first slot, which is still in the cache. All messages must have been sent, and the replay
// buffers must no longer refer to their memory.
bool TcpOutlet::try_reset_queue(size_t max_copy_bytes) noexcept {
  if (committed_ == 0) return true;
  const auto reclaims = [&](const Rail& rail) { return rail->reclaim(rail->bytes_sent(), max_copy_bytes); };
  if (oldest_queued() != committed_ || !std::ranges::all_of(rails_, reclaims)) return false;
  committed_ = 0;
  positions_ = {};
  return true;
}

bool TcpOutlet::has_capacity() noexcept {
  constexpr size_t kCheapToCopy = 16 << 10;
  if (committed_ - oldest_queued() == kQueueLength) progress();
  if (committed_ - oldest_queued() == kQueueLength) return false;
  if (try_reset_queue(kCheapToCopy) || committed_ < kQueueLength) return true;
  const Queued& replaced = queue_[committed_ % kQueueLength];
  for (size_t rail = 0; rail < rails_.size(); ++rail) rails_[rail]->reclaim(replaced.ends[rail]);
  return true;
}

std::byte* TcpOutlet::reserve(size_t bytes) noexcept {
  if (!has_capacity()) return nullptr;
  std::byte* const slot = &slots_[committed_ % kQueueLength * max_message_bytes_];
  queue_[committed_ % kQueueLength].payload = {slot, bytes};
  return slot;
}

platform::Outlet::ZeroCopy TcpOutlet::try_zero_copy(std::span<const std::byte> memory, PayloadHint /*hint*/) noexcept {
  if (!has_capacity()) return ZeroCopy::kFull;
  queue_[committed_ % kQueueLength].payload = memory;
  return ZeroCopy::kAccepted;
}

void TcpOutlet::stripe(Queued& message) const {
  auto& parts = message.header.part_bytes;
  parts = {static_cast<uint32_t>(message.payload.size())};
  if (message.payload.size() < kMinStripedBytes) return;
  weights_.split(message.payload.size(),
                 [&](size_t rail, size_t /*offset*/, size_t length) { parts[rail] = static_cast<uint32_t>(length); });
}

void TcpOutlet::commit(platform::Label label) noexcept {
  assert(committed_ - oldest_queued() < kQueueLength);
  Queued& message = queue_[committed_ % kQueueLength];
  message.header.label = label;
  stripe(message);
  const bool has_backlog = oldest_queued() != committed_;
  ++committed_;
  // Behind a backlog the socket is full anyway, and a later progress() sends several messages at once.
  if (!has_backlog) progress();
}

bool TcpOutlet::push(size_t rail) noexcept {
  Position& position = positions_[rail];
  const size_t header_bytes = rail == 0 ? sizeof(Header) : 0;
  std::array<iovec, 2 * kQueueLength> pieces;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled below
  size_t used = 0;
  size_t skip = position.bytes;
  const auto add = [&](const void* data, size_t bytes) {
    if (bytes > skip) {
      pieces[used] = {const_cast<std::byte*>(static_cast<const std::byte*>(data)) + skip, bytes - skip};
      ++used;
    }
    skip -= std::min(skip, bytes);
  };
  for (uint64_t number = position.message; number < committed_; ++number) {
    const Queued& message = queue_[number % kQueueLength];
    const auto& parts = message.header.part_bytes;
    add(&message.header, header_bytes);
    add(message.payload.data() + std::accumulate(parts.data(), parts.data() + rail, size_t{0}), parts[rail]);
  }

  const size_t sent = used > 0 ? rails_[rail]->send({pieces.data(), used}) : 0;
  position.bytes += sent;
  for (; position.message < committed_; ++position.message) {
    Queued& message = queue_[position.message % kQueueLength];
    const size_t bytes = header_bytes + message.header.part_bytes[rail];
    if (position.bytes < bytes) break;
    position.bytes -= bytes;
    message.ends[rail] = rails_[rail]->bytes_sent() - position.bytes;
  }
  return sent > 0;
}

bool TcpOutlet::progress() noexcept {
  bool has_moved = false;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (is_behind(rail)) has_moved |= push(rail);
  }
  return has_moved;
}

platform::Progress TcpOutlet::flush() noexcept {
  return progress()                  ? platform::Progress::kMoved
         : try_reset_queue(SIZE_MAX) ? platform::Progress::kDone
                                     : platform::Progress::kBlocked;
}

void TcpOutlet::close() noexcept {
  is_closed_ = true;
  for (const Rail& rail : rails_) rail->reclaim(rail->bytes_sent());
}

void TcpOutlet::add_events(std::pmr::vector<pollfd>& events) const {
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (is_behind(rail)) events.push_back(rails_[rail]->event(POLLOUT));
  }
}

const Rail* TcpOutlet::ended_rail() const {
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (is_behind(rail) && !rails_[rail]->can_send()) return &rails_[rail];
  }
  return nullptr;
}

}  // namespace hccl::tcp
