#include "control/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

#include "control/wire.h"

namespace hccl {
namespace {

constexpr size_t kMostDescriptors = 4;
constexpr size_t kLongestPacket = 8192;

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

Fd open_socket(const Address& address, int type) {
  Fd opened =
      Fd::open("open a socket", [&] { return socket(address.family(), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
  if (address.family() != AF_UNIX) {
    const int on = 1;
    setsockopt(opened.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  return opened;
}

ucred peer_credentials(const Fd& socket) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  check_system(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &length), "check a peer's credentials");
  return credentials;
}

bool is_another_user(const Fd& socket) {
  return bound_address(socket).family() == AF_UNIX && peer_credentials(socket).uid != geteuid();
}

}  // namespace

Fd listen_at(const Address& address, int type) {
  Fd listener = open_socket(address, type);
  if (bind(listener.get(), address.get(), address.length()) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    const int error_number = errno;
    throw system_error("listen at " + address.to_string(), error_number);
  }
  return listener;
}

Address bound_address(const Fd& listener) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  check_system(getsockname(listener.get(), address, &length), "read a socket's address");
  return {address, length};
}

Fd accept_from(const Fd& listener) {
  Fd accepted;
  {
    const Fd::Adoption adoption;
    const int descriptor = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
      throw system_error("accept a connection", errno);
    }
    if (descriptor < 0) return {};
    accepted = adoption.adopt(descriptor);
  }
  return is_another_user(accepted) ? Fd() : std::move(accepted);
}

Fd connect_to(const Address& address, int type, Time deadline, int& error_number) {
  Fd socket = open_socket(address, type);
  error_number = connect(socket.get(), address.get(), address.length()) == 0 ? 0 : errno;
  if (error_number == EINPROGRESS) {
    socklen_t length = sizeof error_number;
    error_number = ETIMEDOUT;
    if (await(socket, POLLOUT, deadline)) getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error_number, &length);
  }
  if (error_number == 0 && is_another_user(socket)) error_number = EACCES;
  return error_number == 0 ? std::move(socket) : Fd();
}

pid_t peer_process(const Fd& socket) { return peer_credentials(socket).pid; }

bool await(const Fd& socket, short events, Time deadline) {
  pollfd watched{socket.get(), events, 0};
  int ready = 0;
  do {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    ready = poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

bool FrameStream::send(std::string_view frame, Time deadline) {
  const std::string bytes = encode(frame);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && (errno != EAGAIN || !await(socket_, POLLOUT, deadline))) return false;
    if (sent > 0) rest.remove_prefix(static_cast<size_t>(sent));
  }
  return true;
}

std::optional<std::string> FrameStream::receive(size_t longest) {
  constexpr size_t kPrefix = sizeof(uint32_t);
  // Reads no further than this frame, so that poll() still reports the next.
  while (!closed_) {
    const size_t have = inbox_.size();
    const size_t need = kPrefix + (have < kPrefix ? 0 : Reader(inbox_).get<uint32_t>());
    if (have == need) return std::exchange(inbox_, {}).substr(kPrefix);
    closed_ = need - kPrefix > longest;
    if (closed_) break;
    inbox_.resize(need);
    const ssize_t got = recv(socket_.get(), &inbox_[have], need - have, 0);
    closed_ = got == 0 || (got < 0 && errno != EAGAIN);
    inbox_.resize(have + static_cast<size_t>(std::max<ssize_t>(got, 0)));
    if (got < 0) break;
  }
  return std::nullopt;
}

int send_packet(const Fd& socket, std::string_view bytes, std::span<const int> descriptors) noexcept {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  if (!descriptors.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  return sendmsg(socket.get(), &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

std::optional<Packet> receive_packet(const Fd& socket) {
  Packet packet;
  packet.bytes.resize(kLongestPacket);
  packet.descriptors.reserve(kMostDescriptors);
  iovec data{packet.bytes.data(), packet.bytes.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = control.bytes.size();

  const Fd::Adoption adoption;
  const ssize_t got = recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC);
  // A reset is reported ahead of the packets that the peer sent before it closed.
  if (got < 0 && (errno == EAGAIN || errno == ECONNRESET)) return std::nullopt;
  packet.bytes.resize(static_cast<size_t>(std::max<ssize_t>(got, 0)));
  const cmsghdr* rights = got < 0 ? nullptr : CMSG_FIRSTHDR(&message);
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof descriptor);
      packet.descriptors.push_back(adoption.adopt(descriptor));
    }
  }
  packet.lost_descriptors = (message.msg_flags & MSG_CTRUNC) != 0;
  return packet;
}

}  // namespace hccl
