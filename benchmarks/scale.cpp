// Under any launcher: what it costs to start a job. Each figure is that of the worst rank.
#include <fmt/core.h>
#include <hccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "job.h"

namespace {

using bench::check;

double seconds() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// Memory that several processes map counts in equal shares.
double mebibytes() {
  std::ifstream summary("/proc/self/smaps_rollup");
  double kibibytes = 0;
  for (std::string word; summary >> word;) {
    if ((word == "Pss_Anon:" || word == "Pss_Shmem:") && summary >> word) kibibytes += std::stod(word);
  }
  return kibibytes / 1024;
}

double descriptors() {
  const std::filesystem::directory_iterator list("/proc/self/fd");
  return static_cast<double>(std::distance(begin(list), end(list)) - 1);
}

}  // namespace

int main() {
  std::vector<int> values(1 << 20);
  const double memory_before = mebibytes();
  const double start = seconds();
  hcclComm_t comm = nullptr;
  check(hcclCommInitFromEnv(&comm));
  const double ready = seconds();
  const double memory_at_init = mebibytes() - memory_before;

  int rank = 0;
  int ranks = 0;
  check(hcclCommUserRank(comm, &rank));
  check(hcclCommCount(comm, &ranks));
  for (const size_t count : {size_t{2}, values.size()}) {
    std::ranges::fill(values, 1);
    check(hcclAllReduce(values.data(), values.data(), count, hcclInt32, hcclSum, comm, nullptr));
    if (static_cast<size_t>(std::ranges::count(values, ranks)) < count) {
      fmt::print(stderr, "rank {} has a wrong sum\n", rank);
      return 1;
    }
  }
  std::array worst{ready - start, seconds() - ready, memory_at_init, mebibytes() - memory_before, descriptors()};
  check(hcclAllReduce(worst.data(), worst.data(), worst.size(), hcclFloat64, hcclMax, comm, nullptr));
  if (rank == 0) {
    fmt::print("{} ranks: init {:.2f} s, then AllReduces of 8 B and 4 MiB {:.2f} s\n", ranks, worst[0], worst[1]);
    fmt::print("each rank: {:.2f} MiB after init, {:.2f} MiB and {} descriptors after them\n", worst[2], worst[3],
               worst[4]);
  }
  check(hcclCommDestroy(comm));
}
