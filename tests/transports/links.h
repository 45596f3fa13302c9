#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <string>

namespace test {

// Breaks the example's sockets in the calling process. Its control connections stay up.
inline void shut_down_own_links() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_un address{};
    socklen_t length = sizeof address;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) == 0 && address.sun_family == AF_UNIX &&
        std::string_view(&address.sun_path[1]).starts_with("hccl-uds-")) {
      shutdown(descriptor, SHUT_RDWR);
    }
  }
}

}  // namespace test
