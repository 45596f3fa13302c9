// Under any launcher, on a slow link: an AllReduce of 64 KiB every 10 ms, alone and beside bulk AllReduces.
// usage: priorities [equal]
#include <fmt/core.h>

#include <string_view>
#include <thread>

#include "job.h"

namespace {

using bench::check;
using bench::Job;
using bench::seconds;

constexpr double kPhaseSeconds = 4;
constexpr double kPeriodSeconds = 0.01;

hcclComm_t split(const Job& job, hcclPriority_t priority) {
  hcclOptions_t options = HCCL_OPTIONS_INITIALIZER;
  options.priority = priority;
  hcclComm_t comm = nullptr;
  check(hcclCommSplitWithOptions(job.comm, 0, 0, &comm, nullptr, &options));
  return comm;
}

// Sums until some rank has seen the time pass, which the first element tells all. Gives bytes per second.
double move_bulk(hcclComm_t comm) {
  std::vector<int> data(4 << 20);
  const double start = seconds();
  double bytes = 0;
  for (; data.front() == 0; bytes += static_cast<double>(data.size() * sizeof(int))) {
    data.front() = seconds() > start + kPhaseSeconds ? 1 : 0;
    check(hcclAllReduce(data.data(), data.data(), data.size(), hcclInt32, hcclSum, comm, nullptr));
  }
  return bytes / (seconds() - start);
}

// The ranks start each call together, by a clock that they must share. So they must be on one machine.
void time_urgent_calls(hcclComm_t comm, double start, std::vector<double>& times) {
  std::vector<int> data((64 << 10) / sizeof(int));
  for (int call = 1; call * kPeriodSeconds < kPhaseSeconds; ++call) {
    std::this_thread::sleep_for(std::chrono::duration<double>(start + call * kPeriodSeconds - seconds()));
    const double before = seconds();
    check(hcclAllReduce(data.data(), data.data(), data.size(), hcclInt32, hcclSum, comm, nullptr));
    times.push_back(seconds() - before);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const bool is_equal = argc > 1 && std::string_view(argv[1]) == "equal";
  const Job job;
  const auto common_start = [&] {
    double now = seconds();
    check(hcclAllReduce(&now, &now, 1, hcclFloat64, hcclMax, job.comm, nullptr));
    return now;
  };

  constexpr int kTurns = 3;
  std::vector<double> idle;
  std::vector<double> loaded;
  double plain_rate = 0;
  double shared_rate = 0;
  for (int turn = 0; turn < kTurns; ++turn) {
    plain_rate += move_bulk(job.comm) / kTurns;  // while no other communicator exists that it would make room for
    hcclComm_t urgent = split(job, is_equal ? hcclPriorityNormal : hcclPriorityHigh);
    hcclComm_t bulk = split(job, is_equal ? hcclPriorityNormal : hcclPriorityLow);
    time_urgent_calls(urgent, common_start(), idle);
    const double start = common_start();
    std::jthread beside([&] { shared_rate += move_bulk(bulk) / kTurns; });
    time_urgent_calls(urgent, start, loaded);
    beside.join();
    for (hcclComm_t comm : {urgent, bulk}) check(hcclCommDestroy(comm));
    std::this_thread::sleep_for(std::chrono::milliseconds(500));  // until the first has noticed
  }
  if (job.rank == 0) {
    const auto microseconds = [](const std::vector<double>& times, double share) {
      return bench::quantile(times, share) * 1e6;
    };
    fmt::print(
        "64 KiB, median and P99 of {}: {:.0f} and {:.0f} us alone, {:.0f} and {:.0f} us beside bulk; P99 {:.2f} "
        "times\n",
        idle.size(), microseconds(idle, 0.5), microseconds(idle, 0.99), microseconds(loaded, 0.5),
        microseconds(loaded, 0.99), microseconds(loaded, 0.99) / microseconds(idle, 0.99));
    fmt::print("bulk: {:.1f} MB/s alone, {:.1f} MB/s beside them; {:.0f}%\n", plain_rate / 1e6, shared_rate / 1e6,
               100 * shared_rate / plain_rate);
  }
}
