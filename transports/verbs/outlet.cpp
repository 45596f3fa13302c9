#include "verbs/outlet.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace hccl::verbs {

bool VerbsOutlet::collect_finished() noexcept {
  const uint64_t before = finished_;
  for (; finished_ < committed_; ++finished_) {
    Sent& oldest = window_[finished_ % kWindow];
    if (!connection_.has_completed(oldest.tickets) || connection_.acked_by_peer() < oldest.zero_copy_sends) break;
    oldest.region.reset();
  }
  return finished_ != before;
}

bool VerbsOutlet::fits(size_t bytes) const {
  const uint64_t freed = std::min(finished_, connection_.released_by_peer());
  if (freed == committed_) return true;
  return committed_ - freed < kWindow &&
         position_ + Ring::footprint(bytes) - window_[freed % kWindow].position <= connection_.ring().capacity();
}

bool VerbsOutlet::has_credit(size_t bytes) noexcept {
  if (fits(bytes)) return true;
  connection_.poll();
  collect_finished();
  if (fits(bytes)) return true;
  connection_.mark_awaited();
  return false;
}

std::byte* VerbsOutlet::reserve(size_t bytes) noexcept {
  if (!has_credit(bytes)) return nullptr;
  std::byte* const payload = connection_.outgoing(position_) + sizeof(Header);
  pending_ = {{payload, bytes}, nullptr};
  return payload;
}

// A zero-copy message takes credit for its whole size too, since a receiver with no registered destination reads it
// into the ring.
platform::Outlet::ZeroCopy VerbsOutlet::try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept {
  if (memory.size() < kMinStripedBytes) return ZeroCopy::kRefused;
  if (!has_credit(memory.size())) return ZeroCopy::kFull;
  pending_ = {memory, mr_table_.find_or_register(memory, MrTable::Access::kRead, connection_.rails()),
              hint != PayloadHint::kOperand};
  return pending_.region ? ZeroCopy::kAccepted : ZeroCopy::kRefused;
}

Rail::Ticket VerbsOutlet::write_descriptor(std::byte* slot) noexcept {
  const Rails& rails = connection_.rails();
  ReadDescriptor descriptor{reinterpret_cast<uintptr_t>(pending_.payload.data()), {}};
  std::ranges::transform(rails, descriptor.keys.begin(),
                         [&](const auto& rail) { return pending_.region->on(*rail).rkey; });
  std::memcpy(slot + sizeof(Header), &descriptor, sizeof descriptor);
  return rails.front()->write({{slot, sizeof(Header) + sizeof descriptor}, rails.front()->rings_key()},
                              connection_.ring().offset_of(position_), connection_.make_imm_data(true));
}

Connection::Tickets VerbsOutlet::write_payload(std::byte* slot, Delivery delivery) noexcept {
  const size_t start = connection_.ring().offset_of(position_);
  const ImmData imm_data = connection_.make_imm_data(true);
  Connection::Tickets tickets{};
  const auto write_part = [&](size_t index, size_t offset, size_t length) {
    Rail& rail = *connection_.rails()[index];
    const Rail::Memory part{pending_.payload.subspan(offset, length),
                            pending_.region ? pending_.region->on(rail).lkey : rail.rings_key()};
    if (index > 0) {
      tickets[index] = rail.write(part, start + sizeof(Header) + offset, imm_data);
      return;
    }
    // The header goes last, or in one write with a part that lies behind it.
    if (pending_.region) rail.write(part, start + sizeof(Header));
    tickets[0] =
        rail.write({{slot, sizeof(Header) + (pending_.region ? 0 : length)}, rail.rings_key()}, start, imm_data);
  };
  if (delivery == Delivery::kStriped) {
    connection_.weights().split(pending_.payload.size(), write_part);
  } else {
    write_part(0, 0, pending_.payload.size());
  }
  return tickets;
}

void VerbsOutlet::commit(platform::Label label) noexcept {
  const size_t bytes = pending_.payload.size();
  const Delivery delivery = pending_.is_read_by_peer   ? Delivery::kZeroCopy
                            : bytes < kMinStripedBytes ? Delivery::kEager
                                                       : Delivery::kStriped;
  std::byte* const slot = connection_.outgoing(position_);
  const Header header{label, static_cast<uint32_t>(bytes), delivery};
  std::memcpy(slot, &header, sizeof header);

  if (delivery == Delivery::kZeroCopy) ++zero_copy_sends_;
  const auto tickets =
      delivery == Delivery::kZeroCopy ? Connection::Tickets{write_descriptor(slot)} : write_payload(slot, delivery);
  window_[committed_ % kWindow] = {position_, tickets, zero_copy_sends_, std::move(pending_.region)};
  position_ += Ring::footprint(bytes);
  const bool is_behind_another = committed_ != finished_;
  ++committed_;
  assert(committed_ - finished_ <= kWindow);
  // Short messages behind one that is under way go out together, at the next poll.
  if (is_behind_another && bytes < kMaxPacketBytes) return;
  for (const auto& rail : connection_.rails()) rail->flush();
}

platform::Progress VerbsOutlet::flush() noexcept {
  if (finished_ == committed_) return platform::Progress::kDone;
  connection_.poll();
  const bool has_moved = collect_finished();
  if (finished_ == committed_) return platform::Progress::kDone;
  connection_.mark_awaited();
  return has_moved ? platform::Progress::kMoved : platform::Progress::kBlocked;
}

// The queue pairs must be closed. Remote keys are reused, so deregistering alone would not stop a late RDMA read.
void VerbsOutlet::cancel_zero_copy() noexcept {
  pending_ = {};
  for (Sent& sent : window_) {
    if (sent.region) connection_.close("this rank cancelled its zero-copy transfers");
    sent.region.reset();
  }
}

}  // namespace hccl::verbs
