#include "support/processes.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

namespace test {

Processes::Processes(int ranks, const Body& body)
    : ranks_(ranks),
      board_(
          static_cast<Board*>(mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))),
      killed_(static_cast<size_t>(ranks)) {
  for (int rank = 0; rank < ranks; ++rank) {
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("cannot fork");
    if (child > 0) {
      children_.push_back(child);
      continue;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rank_ = rank;
    try {
      body(*this, rank);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "rank " << rank << ": " << error.what();
    }
    exit_now();
  }
}

Processes::~Processes() {
  finish();
  munmap(board_, sizeof(Board));
}

void Processes::exit_now() { _exit(testing::Test::HasFailure() ? 1 : 0); }

hcclUniqueId Processes::share_id() {
  hcclUniqueId& id = board_->ids.at(static_cast<size_t>(inits_++) % board_->ids.size());
  if (rank_ == 0) {
    EXPECT_OK(hcclGetUniqueId(&id));
    ++board_->ids_made;
  }
  EXPECT_TRUE(eventually([&] { return board_->ids_made >= inits_; }));
  return id;
}

hcclResult_t Processes::init(hcclComm_t& comm) { return hcclCommInitRank(&comm, ranks_, share_id(), rank_); }

Rank Processes::join() {
  hcclComm_t comm = nullptr;
  if (init(comm) != hcclSuccess) throw std::runtime_error(hcclGetLastError(nullptr));
  return {comm, rank_, ranks_};
}

void Processes::meet() {
  ++board_->arrivals;
  ++meetings_;
  EXPECT_TRUE(eventually([&] { return board_->arrivals >= meetings_ * ranks_; }));
}

void Processes::await(int event) const {
  EXPECT_TRUE(eventually([&] { return has_happened(event); })) << "event " << event;
}

void Processes::signal(int rank, int signal) {
  const auto index = static_cast<size_t>(rank);
  if (signal == SIGKILL) killed_[index] = true;
  kill(children_[index], signal);
}

void Processes::finish(std::chrono::seconds extra_timeout) {
  const Stopwatch watch;
  for (size_t rank = 0; rank < children_.size(); ++rank) {
    int status = 0;
    while (waitpid(children_[rank], &status, WNOHANG) == 0) {
      if (watch.elapsed() > (is_full_run() ? 600s : 120s) + extra_timeout) kill(children_[rank], SIGKILL);
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_TRUE(status == 0 || (killed_[rank] && status == SIGKILL))
        << "rank " << rank << " ended with wait status " << status;
  }
  children_.clear();
}

void on_processes(int ranks, const std::function<void(const Rank&)>& body) {
  Processes(ranks, [&](Processes& job, int) {
    const Rank self = job.join();
    body(self);
    EXPECT_OK(hcclCommDestroy(self.comm));
  }).finish();
}

bool child_can(const std::function<bool()>& action) {
  const pid_t child = fork();
  if (child == 0) _exit(action() ? 0 : 1);
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

bool enter_namespaces(int flags) {
  // ThreadSanitizer has a thread in every process, which rules out a new user namespace. Its run is in one already.
  if (is_thread_sanitized()) {
    const auto keeps_mounts_private = [] { return mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0; };
    return flags != 0 && unshare(flags) == 0 && ((flags & CLONE_NEWNS) == 0 || keeps_mounts_private());
  }
  const uid_t user = geteuid();
  const gid_t group = getegid();
  const auto write = [](const char* file, const std::string& text) {
    return (std::ofstream(file) << text << std::flush).good();
  };
  return unshare(CLONE_NEWUSER | flags) == 0 && write("/proc/self/setgroups", "deny") &&
         write("/proc/self/uid_map", fmt::format("0 {} 1", user)) &&
         write("/proc/self/gid_map", fmt::format("0 {} 1", group));
}

}  // namespace test
