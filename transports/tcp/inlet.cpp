#include "tcp/inlet.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace hccl::tcp {
namespace {

constexpr const char* kBadLength = "a TCP frame had an impossible length";

}  // namespace

TcpInlet::TcpInlet(std::span<Rail> rails, size_t max_message_bytes)
    : rails_(rails),
      max_message_bytes_(max_message_bytes),
      bounce_(std::make_unique_for_overwrite<std::byte[]>(max_message_bytes)) {}

const platform::Message* TcpInlet::peek(size_t expected_bytes, std::byte* destination) noexcept {
  if (stage_ <= Stage::kHeader) read_header(expected_bytes, destination);
  if (stage_ == Stage::kParts) read_parts();
  return stage_ == Stage::kWhole ? &message_ : nullptr;
}

// A message that is known to be whole on the first rail is read with its header, in one system call.
void TcpInlet::read_header(size_t expected_bytes, std::byte* destination) noexcept {
  stage_ = Stage::kHeader;
  const bool is_whole = rails_.size() == 1 || expected_bytes < kMinStripedBytes;
  target_ = destination ? destination : bounce_.get();
  std::array pieces{iovec{reinterpret_cast<std::byte*>(&header_) + header_bytes_, sizeof header_ - header_bytes_},
                    iovec{target_, is_whole ? std::min(expected_bytes, max_message_bytes_) : 0}};
  header_bytes_ += rails_.front()->receive(pieces);
  if (header_bytes_ < sizeof header_) return;

  received_ = {header_bytes_ - sizeof header_};
  header_bytes_ = 0;
  const std::span parts(header_.part_bytes);
  const size_t bytes = std::accumulate(parts.begin(), parts.end(), size_t{0});
  if (bytes > max_message_bytes_ || std::ranges::any_of(parts.subspan(rails_.size()), std::identity())) {
    return rails_.front()->stop_receiving(kBadLength);
  }
  if (bytes != expected_bytes && destination) {
    std::memcpy(bounce_.get(), destination, received_.front());
    target_ = bounce_.get();
  }
  message_ = {target_, bytes, header_.label};
  stage_ = Stage::kParts;
  if (received_.front() > parts.front()) {
    // The start of the next message went with this one. If the size is wrong too, the caller can name the mismatch.
    rails_.front()->stop_receiving(kBadLength);
    stage_ = bytes == expected_bytes ? Stage::kHeader : Stage::kWhole;
  }
}

void TcpInlet::read_parts() noexcept {
  bool is_whole = true;
  std::byte* part = target_;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    iovec rest{part + received_[rail], header_.part_bytes[rail] - received_[rail]};
    if (rest.iov_len > 0) received_[rail] += rails_[rail]->receive({&rest, 1});
    is_whole &= !awaits(rail);
    part += header_.part_bytes[rail];
  }
  if (is_whole) stage_ = Stage::kWhole;
  time_the_rest();
}

void TcpInlet::time_the_rest() noexcept {
  if (stage_ == Stage::kParts && late_bytes_ == 0) {
    late_bytes_ = message_.bytes - std::accumulate(received_.begin(), received_.end(), size_t{0});
    late_since_ = Clock::now();
  } else if (stage_ == Stage::kWhole && late_bytes_ > 0) {
    slow_bytes_.add(late_bytes_);
    late_bytes_ = 0;
    slow_ns_.add(Clock::now() - late_since_);
  }
}

bool TcpInlet::release() noexcept {
  stage_ = Stage::kIdle;
  return true;
}

void TcpInlet::cancel_zero_copy() noexcept {
  if (stage_ >= Stage::kParts && target_ != bounce_.get()) stage_ = Stage::kEnded;
}

bool TcpInlet::awaits(size_t rail) const {
  return stage_ == Stage::kHeader ? rail == 0 : stage_ == Stage::kParts && received_[rail] < header_.part_bytes[rail];
}

void TcpInlet::add_events(std::pmr::vector<pollfd>& events) const {
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (awaits(rail)) events.push_back(rails_[rail]->event(POLLIN));
  }
}

const Rail* TcpInlet::ended_rail() const {
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (awaits(rail) && !rails_[rail]->can_receive()) return &rails_[rail];
  }
  return nullptr;
}

}  // namespace hccl::tcp
