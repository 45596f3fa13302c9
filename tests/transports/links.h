#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <string>

#include "support/processes.h"
#include "support/trial.h"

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

// Announces `running` once the links are in use. It expects an error that names rank 1, and then ends the process.
inline void sum_until_rank_1_is_killed(Processes& job, const Rank& self, int running) {
  hcclResult_t result = checked_sum(self, 300000);
  job.meet();
  job.announce(running);
  while (result == hcclSuccess) result = checked_sum(self, 300000);
  EXPECT_TRUE(fails_with(result, hcclRemoteError, {"rank 1 (pid", "AllReduce"}));
  Processes::exit_now();
}

}  // namespace test
