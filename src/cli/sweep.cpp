#include "sweep.h"

#include <algorithm>
#include <cmath>

namespace hccl::cli {
namespace {

// Long enough to hide how unevenly ranks leave a barrier, and short enough to fit between disturbances.
constexpr double kBurstSeconds = 4e-3;
constexpr double kMaxCallsInBurst = 2000;
constexpr double kExpensiveCallSeconds = 20e-3;
constexpr size_t kMinExpensiveCallBytes = 1 << 20;

hcclDataType_t public_type(DataType type) {
  if (type == DataType::kInt16) return hcclInt16;
  if (type == DataType::kUint16) return hcclUint16;
  return static_cast<hcclDataType_t>(type);
}

}  // namespace

Sweep::Sweep(const JoinedJob& job, std::span<const Series> all, double budget_seconds)
    : job_(job), bar_(job.rank() != 0), budget_(budget_seconds) {
  size_t max_bytes = 0;
  for (const Series& series : all) {
    for (const algo::Workload& workload : series) {
      max_bytes = std::max(max_bytes, bytes_of(workload));
      all_weight_ += weight_of(workload);
    }
  }
  weight_left_ = all_weight_;
  try {
    input_.resize(max_bytes);
    output_.resize(max_bytes);
  } catch (const std::bad_alloc&) {
    reject("there is no memory for two buffers of {} bytes; lower --maxbytes", max_bytes);
  }
  check(hcclBarrier(job_.comm(), nullptr));
  started_ = Clock::now();
}

size_t Sweep::bytes_of(const algo::Workload& workload) const {
  return workload.count * algo::bytes_per_count(workload.collective, workload.type, job_.ranks());
}

// Short calls are timed in bursts, which take as long as one call of some megabytes.
double Sweep::weight_of(const algo::Workload& workload) const {
  return static_cast<double>(bytes_of(workload) + (8 << 20));
}

bool Sweep::is_expensive() const {
  return expected_seconds_ > kExpensiveCallSeconds && bytes_of(workload_) >= kMinExpensiveCallBytes;
}

bool Sweep::start(const algo::Workload& workload) {
  const bool continues = workload.collective == workload_.collective && workload.type == workload_.type &&
                         workload_.count > 0 && workload.count > workload_.count;
  const double growth = continues ? static_cast<double>(workload.count) / static_cast<double>(workload_.count) : 0;
  expected_seconds_ = continues ? expected_seconds_ * growth : kBurstSeconds;
  if (!continues) warm_.clear();
  workload_ = workload;
  samples_.clear();
  deadline_ = elapsed_ + (budget_ - elapsed_) * weight_of(workload) / weight_left_;
  weight_left_ -= weight_of(workload);
  return has_time();
}

// Through the C API, as a program's calls are.
void Sweep::call() {
  const void* const input = input_.data();
  void* const output = output_.data();
  const size_t count = workload_.count;
  const hcclDataType_t type = public_type(workload_.type);
  hcclComm_t comm = job_.comm();
  switch (workload_.collective) {
    using enum Collective;
    case kAllReduce: return check(hcclAllReduce(input, output, count, type, hcclSum, comm, nullptr));
    case kReduce: return check(hcclReduce(input, output, count, type, hcclSum, 0, comm, nullptr));
    case kBroadcast: return check(hcclBroadcast(input, output, count, type, 0, comm, nullptr));
    case kAllGather: return check(hcclAllGather(input, output, count, type, comm, nullptr));
    case kReduceScatter: return check(hcclReduceScatter(input, output, count, type, hcclSum, comm, nullptr));
    case kAllToAll: return check(hcclAlltoAll(input, output, count, type, comm, nullptr));
    case kGather: return check(hcclGather(input, output, count, type, 0, comm, nullptr));
    case kScatter: return check(hcclScatter(input, output, count, type, 0, comm, nullptr));
    default: reject("{} cannot be tuned", info(workload_.collective).name);
  }
}

double Sweep::time_burst(const algo::Choice& choice, int calls) {
  job_.session().comm_state().plan_cache().pin(
      {.collective = workload_.collective, .type = workload_.type, .count = workload_.count}, choice);
  const bool is_cold = warm_.insert(choice.algorithm).second;
  const int warm_ups = is_expensive() && !is_cold ? 0 : 1 + calls / 8;
  for (int index = 0; index < warm_ups; ++index) call();
  check(hcclBarrier(job_.comm(), nullptr));
  const Time start = Clock::now();
  for (int index = 0; index < calls; ++index) call();
  return to_seconds(Clock::now() - start) / calls;
}

std::vector<double> Sweep::time_round(std::span<const algo::Choice> choices) {
  bar_.show(std::max(1 - (weight_left_ + weight_of(workload_)) / all_weight_, elapsed_ / budget_),
            fmt::format("{} {} {}", info(workload_.collective).name, info(workload_.type).name,
                        algo::size_text(bytes_of(workload_))));
  const auto calls = static_cast<int>(std::min(std::ceil(kBurstSeconds / expected_seconds_), kMaxCallsInBurst));
  std::vector<double> times;
  for (const algo::Choice& choice : choices) times.push_back(time_burst(choice, calls));

  times.push_back(to_seconds(Clock::now() - started_));
  check(hcclAllReduce(times.data(), times.data(), times.size(), hcclFloat64, hcclMax, job_.comm(), nullptr));
  elapsed_ = times.back();
  times.pop_back();

  expected_seconds_ = HUGE_VAL;
  for (size_t index = 0; index < choices.size(); ++index) {
    std::vector<double>& its = samples_[choices[index]];
    its.push_back(times[index]);
    expected_seconds_ = std::min(expected_seconds_, std::ranges::min(its));
  }
  return times;
}

}  // namespace hccl::cli
