#include "uds/links.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace hccl::uds {
namespace {

constexpr size_t kLineBytes = 64;

// 0 if the system call only has to be tried again.
int lasting_error() { return errno == EAGAIN || errno == EINTR ? 0 : errno; }

}  // namespace

SocketInlet::SocketInlet(Fd socket, size_t max_message_bytes)
    : socket_(std::move(socket)),
      max_message_bytes_(max_message_bytes),
      payload_(std::make_unique_for_overwrite<std::byte[]>(max_message_bytes)) {}

bool SocketInlet::receive(std::span<std::byte> whole, size_t& filled) noexcept {
  while (filled < whole.size() && error_number_ == 0) {
    const ssize_t bytes = recv(socket_.get(), &whole[filled], whole.size() - filled, 0);
    if (bytes <= 0) {
      error_number_ = bytes == 0 ? ECONNRESET : lasting_error();
      break;
    }
    is_quiescent_ = false;
    filled += static_cast<size_t>(bytes);
  }
  return filled == whole.size();
}

const platform::Message* SocketInlet::peek(size_t /*expected_bytes*/, std::byte* /*landing*/) noexcept {
  is_awaited_ = true;
  if (!receive(std::as_writable_bytes(std::span(&header_, 1)), header_filled_)) return nullptr;
  if (header_.bytes > max_message_bytes_) {
    error_number_ = EMSGSIZE;
    return nullptr;
  }
  if (!receive({payload_.get(), header_.bytes}, payload_filled_)) return nullptr;
  is_awaited_ = false;
  message_ = {payload_.get(), header_.bytes, header_.label};
  return &message_;
}

bool SocketInlet::release() noexcept {
  header_filled_ = payload_filled_ = 0;
  return true;
}

std::optional<pollfd> SocketInlet::awaited_event() const {
  if (!is_awaited_ || error_number_ != 0) return std::nullopt;
  return pollfd{socket_.get(), POLLIN, 0};
}

SocketOutlet::SocketOutlet(int peer, Fd socket, size_t max_message_bytes, size_t slots)
    : peer_(peer),
      socket_(std::move(socket)),
      slot_bytes_((max_message_bytes / kLineBytes + 2) * kLineBytes),
      slots_(slots),
      ring_(std::make_unique_for_overwrite<std::byte[]>(slots * slot_bytes_)) {}

std::byte* SocketOutlet::payload_of(uint64_t message) const {
  return &ring_[message % slots_ * slot_bytes_ + kLineBytes];
}

std::byte* SocketOutlet::reserve(size_t bytes) noexcept {
  progress();
  if (committed_ - sent_ == slots_) return nullptr;
  reserved_bytes_ = bytes;
  return payload_of(committed_);
}

void SocketOutlet::commit(platform::Label label) noexcept {
  const Header header{label, reserved_bytes_};
  std::memcpy(payload_of(committed_++) - sizeof header, &header, sizeof header);
  progress();
}

bool SocketOutlet::progress() noexcept {
  bool has_moved = false;
  while (!is_empty() && error_number_ == 0) {
    Header header{};
    const std::byte* const frame = payload_of(sent_) - sizeof header;
    std::memcpy(&header, frame, sizeof header);
    const size_t frame_bytes = sizeof header + header.bytes;
    const ssize_t bytes = send(socket_.get(), frame + bytes_sent_, frame_bytes - bytes_sent_, MSG_NOSIGNAL);
    if (bytes < 0) {
      error_number_ = lasting_error();
      break;
    }
    has_moved = true;
    is_quiescent_ = false;
    bytes_sent_ += static_cast<size_t>(bytes);
    if (bytes_sent_ < frame_bytes) continue;
    bytes_sent_ = 0;
    ++sent_;
  }
  return has_moved;
}

platform::Progress SocketOutlet::flush() noexcept {
  const bool has_moved = progress();
  return is_empty() ? platform::Progress::kDone : has_moved ? platform::Progress::kMoved : platform::Progress::kBlocked;
}

std::optional<pollfd> SocketOutlet::awaited_event() const {
  if (is_empty() || error_number_ != 0) return std::nullopt;
  return pollfd{socket_.get(), POLLOUT, 0};
}

}  // namespace hccl::uds
