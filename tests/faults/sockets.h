#pragma once

#include <sys/socket.h>

#include <string_view>
#include <utility>
#include <vector>

namespace test {

struct Listener {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  int type = 0;
};

// The sockets on which this very process listens.
std::vector<Listener> own_listeners();

class Socket {
 public:
  static Socket listen_on_loopback();
  static Socket connect_to(const Listener& listener);

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket() { close(); }

  int port() const;
  void send(std::string_view bytes) const;
  void close();

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace test
