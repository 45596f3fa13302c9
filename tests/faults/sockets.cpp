#include "faults/sockets.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <unistd.h>

#include <filesystem>

namespace test {

std::vector<Listener> own_listeners() {
  std::vector<Listener> listeners;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t length = sizeof listens;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || listens == 0) continue;
    Listener& listener = listeners.emplace_back();
    getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &listener.type, &length);
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&listener.address), &listener.length);
  }
  return listeners;
}

Socket Socket::listen_on_loopback() {
  Socket opened(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  EXPECT_EQ(bind(opened.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  EXPECT_EQ(listen(opened.descriptor_, 1), 0);
  return opened;
}

Socket Socket::connect_to(const Listener& listener) {
  Socket opened(socket(listener.address.ss_family, listener.type, 0));
  EXPECT_EQ(connect(opened.descriptor_, reinterpret_cast<const sockaddr*>(&listener.address), listener.length), 0);
  return opened;
}

int Socket::port() const {
  sockaddr_in address{};
  socklen_t length = sizeof address;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &length);
  return ntohs(address.sin_port);
}

void Socket::send(std::string_view bytes) const {
  EXPECT_EQ(::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

void Socket::close() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

}  // namespace test
