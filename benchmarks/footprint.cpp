// Measures what hccl costs beside its transfers: the time to init, memory, CPU while waiting, and bf16 against fp32.
#include <fmt/core.h>
#include <hccl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "job.h"

namespace {

constexpr int kRanks = 8;

using bench::check;

double seconds_on(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Forks the ranks, and gives the greatest of their results.
double greatest_of_ranks(int ranks, const std::function<double(int rank, const hcclUniqueId&)>& body) {
  using Results = std::array<double, kRanks>;
  auto* results =
      static_cast<Results*>(mmap(nullptr, sizeof(Results), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  hcclUniqueId id;
  check(hcclGetUniqueId(&id));
  for (int rank = 0; rank < ranks; ++rank) {
    if (fork() != 0) continue;
    results->at(static_cast<size_t>(rank)) = body(rank, id);
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) check(status == 0 ? hcclSuccess : hcclRemoteError);
  const double greatest = std::ranges::max(*results);
  munmap(results, sizeof(Results));
  return greatest;
}

hcclComm_t join(int ranks, const hcclUniqueId& id, int rank) {
  hcclComm_t comm = nullptr;
  check(hcclCommInitRank(&comm, ranks, id, rank));
  return comm;
}

// From before the id is made and the ranks are forked, to the end of the last init.
double init_seconds() {
  const double start = seconds_on();
  return greatest_of_ranks(kRanks, [&](int rank, const hcclUniqueId& id) {
    join(kRanks, id, rank);
    return seconds_on() - start;
  });
}

// Anonymous and shared memory, with each shared page divided among the processes that map it.
double proportional_mebibytes() {
  std::ifstream rollup("/proc/self/smaps_rollup");
  double total = 0;
  for (std::string word; rollup >> word;) {
    if (double kibibytes = 0; (word == "Pss_Anon:" || word == "Pss_Shmem:") && rollup >> kibibytes) total += kibibytes;
  }
  return total / 1024;
}

double memory_after_every_kind_of_call(int rank, const hcclUniqueId& id) {
  constexpr size_t kPiece = 2 << 20;
  const std::vector<float> input(kPiece * kRanks, 1);
  std::vector<float> output(kPiece * kRanks, 1);
  const double before = proportional_mebibytes();
  hcclComm_t comm = join(kRanks, id, rank);
  for (size_t count = 1; count <= kPiece; count *= 8) {
    check(hcclAllReduce(input.data(), output.data(), count * kRanks, hcclFloat32, hcclSum, comm, nullptr));
    check(hcclAllGather(input.data(), output.data(), count, hcclFloat32, comm, nullptr));
    check(hcclReduceScatter(input.data(), output.data(), count, hcclFloat32, hcclSum, comm, nullptr));
    check(hcclAlltoAll(input.data(), output.data(), count, hcclFloat32, comm, nullptr));
    for (int step = 1; step < kRanks; ++step) {
      check(hcclBroadcast(input.data(), output.data(), count, hcclFloat32, step, comm, nullptr));
      check(hcclSendRecv(input.data(), count, (rank + step) % kRanks, output.data(), count,
                         (rank + kRanks - step) % kRanks, hcclFloat32, comm, nullptr));
    }
  }
  check(hcclBarrier(comm, nullptr));
  const double growth = proportional_mebibytes() - before;
  check(hcclBarrier(comm, nullptr));
  return growth;
}

double share_of_a_core_while_waiting(int rank, const hcclUniqueId& id) {
  constexpr unsigned kLateSeconds = 3;
  hcclComm_t comm = join(2, id, rank);
  if (rank == 1) sleep(kLateSeconds);
  const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  check(hcclBarrier(comm, nullptr));
  return (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before) / kLateSeconds;
}

// The two types alternate, so that both meet the same machine.
double bfloat16_over_float32(size_t bytes, int rank, const hcclUniqueId& id) {
  hcclComm_t comm = join(2, id, rank);
  const std::vector<uint16_t> input(bytes / 2, 0x3f80);
  std::vector<uint16_t> output(bytes / 2);
  const size_t calls = (16 << 20) / (bytes + (16 << 10)) + 1;
  const auto time = [&](hcclDataType_t type, size_t count) {
    const double start = seconds_on();
    for (size_t call = 0; call < calls; ++call) {
      check(hcclAllReduce(input.data(), output.data(), count, type, hcclSum, comm, nullptr));
    }
    return seconds_on() - start;
  };
  std::vector<double> ratios(101);
  for (double& ratio : ratios) ratio = time(hcclBfloat16, bytes / 2) / time(hcclFloat32, bytes / 4);
  return median(ratios);
}

}  // namespace

int main() {
  (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
  std::vector<double> inits(21);
  std::ranges::generate(inits, init_seconds);
  fmt::print("init of {} ranks: {:.1f} ms (median of {})\n", kRanks, median(inits) * 1e3, inits.size());
  fmt::print("memory for each of {} ranks: {:.2f} MiB\n", kRanks,
             greatest_of_ranks(kRanks, memory_after_every_kind_of_call));
  fmt::print("CPU while waiting for a late peer: {:.2f}% of a core\n",
             100 * greatest_of_ranks(2, share_of_a_core_while_waiting));
  for (const size_t bytes : {8U, 1U << 10, 16U << 10, 256U << 10, 4U << 20, 64U << 20}) {
    const double ratio =
        greatest_of_ranks(2, [&](int rank, const hcclUniqueId& id) { return bfloat16_over_float32(bytes, rank, id); });
    fmt::print("bf16 allreduce over fp32, {} bytes: {:.2f}\n", bytes, ratio);
  }
}
