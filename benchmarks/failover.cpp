// Under any launcher: what a fault of the network costs a loop of checked AllReduces. Rank 0 runs both commands.
// usage: failover BYTES FAULT_COMMAND REPAIR_COMMAND
#include <fmt/core.h>
#include <hccl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "job.h"

namespace {

constexpr double kFaultAt = 4;
constexpr double kRepairAt = 12;
constexpr double kEndAt = 26;

using bench::check;

const auto start = std::chrono::steady_clock::now();
double seconds() { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); }

void run_at(double time, const char* command) {
  std::this_thread::sleep_for(std::chrono::duration<double>(time - seconds()));
  if (std::system(command) != 0) std::exit(1);  // NOLINT(cert-env33-c): it is the user's own
}

void report(const std::vector<double>& ends, size_t bytes) {
  const auto megabytes_per_second = [&](double from, double to) {
    const auto first = std::ranges::lower_bound(ends, from);
    const auto last = std::ranges::lower_bound(ends, to);
    return last == ends.end() || last == first
               ? 0
               : static_cast<double>(last - first) * static_cast<double>(bytes) / (*last - *first) / 1e6;
  };
  double longest = 0;
  for (size_t call = 1; call < ends.size(); ++call) longest = std::max(longest, ends[call] - ends[call - 1]);
  const double full = megabytes_per_second(1, kFaultAt - 0.5);
  double back = kRepairAt;
  while (back < kEndAt && megabytes_per_second(back, back + 1) < 0.9 * full) back += 0.1;
  fmt::print("{} calls; {:.1f} MB/s before, {:.1f} during, {:.1f} after; longest call {:.2f} s; {}\n", ends.size(),
             full, megabytes_per_second(kRepairAt - 4, kRepairAt), megabytes_per_second(kEndAt - 4, kEndAt - 1),
             longest,
             back < kEndAt ? fmt::format("90% again {:.1f} s after the repair", back - kRepairAt) : "not back at 90%");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    fmt::print(stderr, "usage: failover BYTES FAULT_COMMAND REPAIR_COMMAND\n");
    return 2;
  }
  hcclComm_t comm = nullptr;
  int rank = 0;
  int ranks = 0;
  check(hcclCommInitFromEnv(&comm));
  check(hcclCommUserRank(comm, &rank));
  check(hcclCommCount(comm, &ranks));
  const std::jthread saboteur([&] {
    if (rank != 0) return;
    run_at(kFaultAt, argv[2]);
    run_at(kRepairAt, argv[3]);
  });

  // The first element says when to stop.
  std::vector<int> values(std::max<size_t>(std::stoull(argv[1]) / sizeof(int), 2));
  std::vector<double> ends;
  for (int call = 0; values.front() == 0; ++call) {
    std::ranges::fill(values, call + rank);
    values.front() = seconds() > kEndAt ? 1 : 0;
    check(hcclAllReduce(values.data(), values.data(), values.size(), hcclInt32, hcclSum, comm, nullptr));
    ends.push_back(seconds());
    const int expected = call * ranks + ranks * (ranks - 1) / 2;
    if (std::count(values.begin() + 1, values.end(), expected) + 1 != std::ssize(values)) {
      fmt::print(stderr, "rank {} has a wrong sum in call {}\n", rank, call + 1);
      std::exit(1);
    }
  }
  if (rank == 0) report(ends, values.size() * sizeof(int));
  check(hcclCommDestroy(comm));
}
