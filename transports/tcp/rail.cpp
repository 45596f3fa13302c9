#include "tcp/rail.h"

#include <linux/tcp.h>
#include <netinet/in.h>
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

tcp_info state_of(const Fd& socket) {
  tcp_info state{};
  socklen_t length = sizeof state;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &state, &length);
  return state;
}

}  // namespace

size_t Rail::bytes_moved(ssize_t result, int& error_number) {
  if (result < 0 && errno != EAGAIN && errno != EINTR) error_number = errno;
  has_moved_ |= result > 0;
  return result < 0 ? 0 : static_cast<size_t>(result);
}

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

bool Rail::is_quiet() noexcept {
  const tcp_info state = state_of(socket_);
  // Unsent bytes stay where they are if the peer's window is shut. Else only this host's own queues hold them up.
  const bool is_sending =
      state.tcpi_unacked > 0 || (state.tcpi_notsent_bytes > 0 && state.tcpi_snd_wnd >= state.tcpi_snd_mss);
  return !std::exchange(has_moved_, false) && !is_sending;
}

// The acknowledgement of a lone packet may be held back, which is not worth waiting for.
size_t Rail::backlog() const noexcept {
  const tcp_info state = state_of(socket_);
  const size_t under_way = state.tcpi_unacked > 1 ? size_t{state.tcpi_unacked} * state.tcpi_snd_mss : 0;
  return has_hung_up() ? 0 : state.tcpi_notsent_bytes + under_way;
}

bool Rail::has_hung_up() const noexcept {
  pollfd watched = event(POLLRDHUP);
  return !can_receive() || poll(&watched, 1, 0) > 0;
}

}  // namespace hccl::tcp
