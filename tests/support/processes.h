#pragma once

#include <sys/types.h>

#include <atomic>

#include "support/threads.h"

namespace test {

// Ranks as forked processes. A failed expectation in one fails the test, and so does a rank that does not end.
class Processes {
 public:
  using Body = std::function<void(Processes&, int rank)>;

  Processes(int ranks, const Body& body);
  ~Processes();
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;

  // In a rank. Rank 0 makes an id and passes it on; each call is a new init.
  hcclUniqueId share_id();
  hcclResult_t init(hcclComm_t& comm);
  Rank join();
  // A barrier of the test's own.
  void meet();
  // Ends a rank at once, with no clean-up.
  [[noreturn]] static void exit_now();

  // Anywhere: numbered events that all processes see.
  void announce(int event) { board_->events |= 1U << event; }
  bool has_happened(int event) const { return (board_->events >> event & 1) != 0; }
  void await(int event) const;

  // In the test. A rank that got SIGKILL is expected to die of it.
  void signal(int rank, int signal);
  // Waits for all ranks, so much longer than usual.
  void finish(std::chrono::seconds extra_timeout = {});

 private:
  struct Board {
    std::atomic<unsigned> events;
    std::atomic<int> arrivals;
    std::atomic<int> ids_made;
    std::array<hcclUniqueId, 8> ids;
  };

  int ranks_;
  int rank_ = -1;
  int meetings_ = 0;
  int inits_ = 0;
  Board* board_;
  std::vector<pid_t> children_;
  std::vector<bool> killed_;
};

// Makes ranks that have joined one communicator, and destroys it afterwards.
void on_processes(int ranks, const std::function<void(const Rank&)>& body);

// Whether a child process can do `action`.
bool child_can(const std::function<bool()>& action);

// Puts this process in a user namespace of its own as root, together with the namespaces in `flags`.
bool enter_namespaces(int flags);

}  // namespace test
