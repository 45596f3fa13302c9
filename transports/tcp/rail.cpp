#include "tcp/rail.h"

#include <sys/socket.h>

#include <cerrno>
#include <system_error>

namespace hccl::tcp {
namespace {

msghdr message_of(std::span<iovec> pieces) {
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  return message;
}

size_t bytes_moved(ssize_t result, int& error_number) {
  if (result < 0 && errno != EAGAIN && errno != EINTR) error_number = errno;
  return result < 0 ? 0 : static_cast<size_t>(result);
}

}  // namespace

size_t Rail::send(std::span<iovec> pieces) noexcept {
  if (!can_send()) return 0;
  const msghdr message = message_of(pieces);
  return bytes_moved(sendmsg(socket_.get(), &message, MSG_NOSIGNAL), send_error_);
}

size_t Rail::receive(std::span<iovec> pieces) noexcept {
  if (!can_receive()) return 0;
  msghdr message = message_of(pieces);
  const ssize_t result = recvmsg(socket_.get(), &message, 0);
  if (result == 0) receive_error_ = ECONNRESET;
  return bytes_moved(result, receive_error_);
}

std::string Rail::why_it_ended() const {
  if (receive_error_ == EPROTO) return "a TCP frame had an impossible length";
  return std::generic_category().message(can_receive() ? send_error_ : receive_error_);
}

bool Rail::has_hung_up() const noexcept {
  pollfd watched = event(POLLRDHUP);
  return !can_receive() || poll(&watched, 1, 0) > 0;
}

}  // namespace hccl::tcp
