#include "verbs/inlet.h"

#include <cstring>

namespace hccl::verbs {

const platform::Message* VerbsInlet::peek(size_t expected_bytes, std::byte* destination) noexcept {
  if (advance(expected_bytes, destination)) return &message_;
  connection_.poll();
  if (advance(expected_bytes, destination)) return &message_;
  connection_.mark_awaited();
  return nullptr;
}

bool VerbsInlet::advance(size_t expected_bytes, std::byte* destination) noexcept {
  if (stage_ == Stage::kHeader && has_next_header()) stage_ = read_header(expected_bytes, destination);
  if (stage_ == Stage::kStripes && has_all_stripes()) stage_ = Stage::kAck;
  if (stage_ == Stage::kReading && connection_.has_completed(reads_)) {
    dst_region_.reset();
    connection_.ack_zero_copy();
    stage_ = Stage::kAck;
  }
  // This process may end after the last message of a call, so its acknowledgements must have arrived by then. A message
  // with another behind it is not the last: a call that is owed an acknowledgement has not ended.
  if (stage_ == Stage::kAck && (!connection_.has_pending_ack() || has_next_header())) stage_ = Stage::kWhole;
  return stage_ == Stage::kWhole;
}

VerbsInlet::Stage VerbsInlet::read_header(size_t expected_bytes, std::byte* destination) noexcept {
  std::byte* const slot = connection_.incoming(position_);
  Header header{};
  std::memcpy(&header, slot, sizeof header);
  if (header.bytes > connection_.ring().max_message_bytes() || header.delivery > Delivery::kZeroCopy) {
    return Stage::kBadHeader;
  }
  ++headers_;
  message_ = {slot + sizeof header, header.bytes, header.label};
  if (header.delivery == Delivery::kEager) return Stage::kAck;
  if (header.delivery == Delivery::kStriped) {
    ++striped_;
    return Stage::kStripes;
  }
  read_zero_copy(slot + sizeof header, header.bytes == expected_bytes ? destination : nullptr);
  return Stage::kReading;
}

void VerbsInlet::read_zero_copy(std::byte* payload, std::byte* destination) noexcept {
  ReadDescriptor descriptor{};
  std::memcpy(&descriptor, payload, sizeof descriptor);
  if (destination) {
    dst_region_ =
        mr_table_.find_or_register({destination, message_.bytes}, MrTable::Access::kWrite, connection_.rails());
  }
  if (dst_region_) message_.data = destination;
  connection_.weights().split(message_.bytes, [&](size_t index, size_t offset, size_t length) {
    Rail& rail = *connection_.rails()[index];
    const uint32_t key = dst_region_ ? dst_region_->on(rail).lkey : rail.rings_key();
    reads_[index] =
        rail.read({{message_.data + offset, length}, key}, descriptor.address + offset, descriptor.keys[index]);
    rail.flush();
  });
}

bool VerbsInlet::has_all_stripes() const {
  for (size_t rail = 1; rail < connection_.rails().size(); ++rail) {
    if (connection_.arrivals(rail) < striped_) return false;
  }
  return true;
}

bool VerbsInlet::release() noexcept {
  const size_t footprint = Ring::footprint(message_.bytes);
  position_ += footprint;
  stage_ = Stage::kHeader;
  connection_.release(footprint);
  return true;
}

void VerbsInlet::cancel_zero_copy() noexcept {
  if (!dst_region_) return;
  connection_.close("this rank cancelled its zero-copy transfers");
  dst_region_.reset();
  stage_ = Stage::kEnded;
}

}  // namespace hccl::verbs
