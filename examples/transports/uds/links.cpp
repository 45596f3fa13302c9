#include "uds/links.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace hccl::uds {
namespace {

constexpr size_t kLineBytes = 64;

// 0 if the system call only has to be tried again.
int lasting_error() { return errno == EAGAIN || errno == EINTR ? 0 : errno; }

}  // namespace

SocketInlet::SocketInlet(Fd socket, BufferSizes sizes)
    : socket_(std::move(socket)),
      max_message_bytes_(sizes.max_message_bytes),
      payload_(std::make_unique_for_overwrite<std::byte[]>(sizes.max_message_bytes)) {}

bool SocketInlet::receive(std::span<std::byte> whole, size_t& filled) noexcept {
  while (filled < whole.size() && error_number_ == 0) {
    const ssize_t bytes = recv(socket_.get(), &whole[filled], whole.size() - filled, 0);
    if (bytes <= 0) {
      error_number_ = bytes == 0 ? ECONNRESET : lasting_error();
      break;
    }
    bytes_moved_ += static_cast<size_t>(bytes);
    filled += static_cast<size_t>(bytes);
  }
  return filled == whole.size();
}

const Message* SocketInlet::peek(size_t /*expected_bytes*/, std::byte* /*destination*/) noexcept {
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
  header_filled_ = 0;
  payload_filled_ = 0;
  return true;
}

std::optional<pollfd> SocketInlet::awaited_event() const {
  if (!is_awaited_ || error_number_ != 0) return std::nullopt;
  return pollfd{socket_.get(), POLLIN, 0};
}

SocketOutlet::SocketOutlet(int peer, Fd socket, BufferSizes sizes)
    : peer_(peer),
      socket_(std::move(socket)),
      slot_bytes_((sizes.max_message_bytes / kLineBytes + 2) * kLineBytes),
      slots_(sizes.slots),
      ring_(std::make_unique_for_overwrite<std::byte[]>(slots_ * slot_bytes_)) {}

std::byte* SocketOutlet::payload_of(uint64_t message) const {
  return &ring_[message % slots_ * slot_bytes_ + kLineBytes];
}

std::byte* SocketOutlet::reserve(size_t bytes) noexcept {
  progress();
  if (queued() == slots_) return nullptr;
  reserved_bytes_ = bytes;
  return payload_of(committed_);
}

void SocketOutlet::commit(Label label) noexcept {
  const Header header{label, reserved_bytes_};
  std::memcpy(payload_of(committed_) - sizeof header, &header, sizeof header);
  ++committed_;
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
    bytes_moved_ += static_cast<size_t>(bytes);
    bytes_sent_ += static_cast<size_t>(bytes);
    if (bytes_sent_ < frame_bytes) continue;
    bytes_sent_ = 0;
    ++sent_;
  }
  return has_moved;
}

Progress SocketOutlet::flush() noexcept {
  const bool has_moved = progress();
  if (is_empty()) return Progress::kDone;
  return has_moved ? Progress::kMoved : Progress::kBlocked;
}

std::optional<pollfd> SocketOutlet::awaited_event() const {
  if (is_empty() || error_number_ != 0) return std::nullopt;
  return pollfd{socket_.get(), POLLOUT, 0};
}

void Connection::add_events(std::pmr::vector<pollfd>& events) const {
  for (const std::optional<pollfd>& event : {inlet.awaited_event(), outlet.awaited_event()}) {
    if (event) events.push_back(*event);
  }
}

std::optional<std::string> Connection::find_error() const {
  for (const int error_number : {inlet.link_error(), outlet.link_error()}) {
    if (error_number != 0) return "its Unix socket failed: " + std::system_category().message(error_number);
  }
  return std::nullopt;
}

bool Connection::is_quiescent() {
  const uint64_t before = bytes_when_asked;
  bytes_when_asked = inlet.bytes_moved() + outlet.bytes_moved();
  return bytes_when_asked == before;
}

}  // namespace hccl::uds
