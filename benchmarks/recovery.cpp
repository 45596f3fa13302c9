// Under any launcher that lets ranks die, on one machine: how long a job stands still when a rank is killed.
// usage: recovery [VICTIM]
#include <fmt/core.h>
#include <hccl.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <string>

#include "job.h"

namespace {

using bench::check;

int64_t nanoseconds() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void have_kernel_kill_at(int64_t time) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {time / 1'000'000'000, time % 1'000'000'000}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, TIMER_ABSTIME, &when, nullptr) != 0) {
    std::exit(1);
  }
}

hcclResult_t count_ranks(hcclComm_t comm, int& count) {
  count = 1;
  return hcclAllReduce(&count, &count, 1, hcclInt32, hcclSum, comm, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  const int victim = argc > 1 ? std::stoi(argv[1]) : 0;
  hcclComm_t comm = nullptr;
  int rank = 0;
  int ranks = 0;
  check(hcclCommInitFromEnv(&comm));
  check(hcclCommUserRank(comm, &rank));
  check(count_ranks(comm, ranks));
  int64_t kill_time = nanoseconds() + 1'000'000'000;
  check(hcclBcast(&kill_time, 1, hcclInt64, victim, comm, nullptr));
  if (rank == victim) have_kernel_kill_at(kill_time);
  const auto milliseconds = [&] { return static_cast<double>(nanoseconds() - kill_time) / 1e6; };

  int survivors = 0;
  while (count_ranks(comm, survivors) == hcclSuccess) {
  }
  std::array<double, 3> times{milliseconds()};
  hcclComm_t next = nullptr;
  check(hcclCommRecover(comm, &next, nullptr, nullptr));
  times[1] = milliseconds();
  check(hcclCommDestroy(comm));
  check(count_ranks(next, survivors));
  times[2] = milliseconds();
  if (survivors != ranks - 1) return 1;

  check(hcclAllReduce(times.data(), times.data(), times.size(), hcclFloat64, hcclMax, next, nullptr));
  check(hcclCommUserRank(next, &rank));
  if (rank == 0) {
    fmt::print("{} survivors, ms after the kill: all know {:.1f}, recovered {:.1f}, first AllReduce {:.1f}\n",
               survivors, times[0], times[1], times[2]);
  }
  check(hcclCommDestroy(next));
}
