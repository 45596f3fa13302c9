// Under any launcher: each kind of fusion beside the plain calls that it replaces, with checked results.
// usage: fusion group | add | kinds | buckets [BACKWARD_MS] | graph | trace FILE
#include <fmt/core.h>

#include <array>
#include <span>
#include <string>

#include "job.h"

namespace {

using bench::check;
using bench::Job;

template <class... Args>
void say(const Job& job, fmt::format_string<Args...> format, Args&&... args) {
  if (job.rank == 0) fmt::print(format, std::forward<Args>(args)...);
}

void expect_all(std::span<const float> values, float expected) {
  if (std::ranges::count(values, expected) == std::ssize(values)) return;
  fmt::print(stderr, "a result is not {}\n", expected);
  std::exit(1);
}

void small_calls(const Job& job) {
  constexpr size_t kCalls = 1000;
  constexpr size_t kCount = 256 / sizeof(float);
  const std::vector<float> inputs(kCalls * kCount, 1);
  std::array outputs{std::vector<float>(inputs.size()), std::vector<float>(inputs.size())};
  const auto sum_all = [&](std::vector<float>& output) {
    for (size_t at = 0; at < inputs.size(); at += kCount) {
      check(hcclAllReduce(&inputs[at], &output[at], kCount, hcclFloat32, hcclSum, job.comm, nullptr));
    }
  };
  const auto times = job.race(31, {[&] { sum_all(outputs[0]); },
                                   [&] {
                                     check(hcclGroupStart());
                                     sum_all(outputs[1]);
                                     check(hcclGroupEnd());
                                   }});
  for (const std::vector<float>& output : outputs) expect_all(output, static_cast<float>(job.ranks));
  say(job, "1,000 AllReduces of 256 B: {:.0f} us one by one, {:.0f} us in a group; {:.1f} times faster\n",
      times[0] * 1e6, times[1] * 1e6, times[0] / times[1]);
}

// Rank 0 sends in one call and receives in the other.
void different_kinds(const Job& job) {
  std::vector<float> weights(4 << 20, static_cast<float>(job.rank));
  const std::vector<float> gradients(weights.size(), 1);
  std::vector<float> sums(weights.size(), static_cast<float>(job.ranks));
  const auto both = [&] {
    check(hcclBcast(weights.data(), weights.size(), hcclFloat32, 0, job.comm, nullptr));
    check(hcclReduce(gradients.data(), sums.data(), sums.size(), hcclFloat32, hcclSum, 0, job.comm, nullptr));
  };
  if (job.rank == 0) std::ranges::fill(sums, 0);
  const auto times = job.race(9, {both, [&] {
                                    check(hcclGroupStart());
                                    both();
                                    check(hcclGroupEnd());
                                  }});
  expect_all(weights, 0);
  expect_all(sums, static_cast<float>(job.ranks));
  say(job, "A Broadcast and a Reduce of 16 MiB: {:.1f} ms in turn, {:.1f} ms in a group; {:.2f} times faster\n",
      times[0] * 1e3, times[1] * 1e3, times[0] / times[1]);
}

[[gnu::noinline]] void scale_and_add(std::span<float> output, float alpha, std::span<const float> sum,
                                     std::span<const float> other) {
  for (size_t index = 0; index < output.size(); ++index) output[index] = alpha * sum[index] + other[index];
}

void allreduce_add(const Job& job) {
  constexpr int kTurns = 21;
  const std::vector<float> input(16 << 20, 1);
  std::vector<float> sum(input.size());
  for (const bool is_update : {true, false}) {
    std::array others{std::vector<float>(input.size(), 3), std::vector<float>(input.size(), 3)};
    std::array residuals{std::vector<float>(input.size()), std::vector<float>(input.size())};
    auto& outputs = is_update ? others : residuals;
    // A residual needs no third buffer: the sum can land in the output.
    std::vector<float>& destination = is_update ? sum : outputs[0];
    const auto times =
        job.race(kTurns, {[&] {
                            check(hcclAllReduce(input.data(), destination.data(), input.size(), hcclFloat32, hcclSum,
                                                job.comm, nullptr));
                            scale_and_add(outputs[0], -0.5, destination, others[0]);
                          },
                          [&] {
                            check(hcclAllReduceAdd(input.data(), others[1].data(), outputs[1].data(), input.size(),
                                                   hcclFloat32, hcclSum, -0.5, 1, job.comm, nullptr));
                          }});
    for (const std::vector<float>& output : outputs) {
      expect_all(output, 3 - 0.5F * static_cast<float>(job.ranks * (is_update ? kTurns + 1 : 1)));
    }
    say(job, "AllReduce-Add of 64 MiB, as {}: {:.1f} ms in two steps, {:.1f} ms in one; {:.2f} times faster\n",
        is_update ? "an SGD update" : "a residual", times[0] * 1e3, times[1] * 1e3, times[0] / times[1]);
  }
}

// The 148 of GPT-2 with 124 million parameters, in the order of the backward pass.
class Gradients {
 public:
  explicit Gradients(const Job& job) : job_(job) {
    constexpr size_t kWidth = 768;
    const auto add = [&](std::initializer_list<size_t> rows) {
      for (const size_t its : rows) tensors.emplace_back(its * kWidth, 1.0F);
    };
    add({1, 1});
    for (int layer = 0; layer < 12; ++layer) add({1, 4 * kWidth, 4, 4 * kWidth, 1, 1, 1, kWidth, 3, 3 * kWidth, 1, 1});
    add({1024, 50257});
  }

  void average(std::vector<float>& tensor) const {
    check(hcclAllReduce(tensor.data(), tensor.data(), tensor.size(), hcclFloat32, hcclAvg, job_.comm, nullptr));
  }

  void verify(const std::function<void()>& step) {
    for (std::vector<float>& tensor : tensors) std::ranges::fill(tensor, static_cast<float>(2 * job_.rank + 1));
    step();
    for (const std::vector<float>& tensor : tensors) expect_all(tensor, static_cast<float>(job_.ranks));
  }

  std::vector<std::vector<float>> tensors;

 private:
  const Job& job_;
};

// Arithmetic that occupies a CPU but not its caches, in place of a backward pass.
[[gnu::noinline]] void compute(size_t rounds) {
  double value = 1;
  for (size_t round = 0; round < rounds; ++round) {
    value = value * 0.999 + 1;
    asm volatile("" : "+m"(value));
  }
}

void buckets(const Job& job, double backward_seconds) {
  constexpr size_t kTrialRounds = 20'000'000;
  Gradients gradients(job);
  const double rounds_for_an_element =
      backward_seconds / job.time([] { compute(kTrialRounds); }) * kTrialRounds / 124e6;
  const auto backward = [&](const std::function<void(std::vector<float>&)>& on_ready) {
    for (std::vector<float>& tensor : gradients.tensors) {
      compute(static_cast<size_t>(rounds_for_an_element * static_cast<double>(tensor.size())));
      on_ready(tensor);
    }
  };
  hcclBuckets_t handle = nullptr;
  check(hcclBucketsCreate(&handle, 0, hcclAvg, job.comm, nullptr));
  const auto bucketed = [&] {
    backward(
        [&](std::vector<float>& tensor) { check(hcclBucketsAdd(handle, tensor.data(), tensor.size(), hcclFloat32)); });
    check(hcclBucketsFlush(handle));
  };
  gradients.verify(bucketed);
  const auto times =
      job.race(5, {[&] { backward([](std::vector<float>& /*tensor*/) {}); },
                   [&] { backward([&](std::vector<float>& tensor) { gradients.average(tensor); }); }, bucketed});
  check(hcclBucketsDestroy(handle));
  say(job,
      "GPT-2's gradients: {:.0f} ms of compute alone, {:.0f} ms with plain calls, {:.0f} ms with buckets; {:.2f} times "
      "faster\n",
      times[0] * 1e3, times[1] * 1e3, times[2] * 1e3, times[1] / times[2]);
}

void replay(const Job& job, Gradients& gradients, int turns) {
  const auto plain = [&] {
    for (std::vector<float>& tensor : gradients.tensors) gradients.average(tensor);
  };
  hcclGraph_t handle = nullptr;
  check(hcclGraphBegin());
  plain();
  check(hcclGraphEnd(&handle));
  const auto launch = [&] { check(hcclGraphLaunch(handle, nullptr)); };
  gradients.verify(launch);
  const auto times = job.race(turns, {plain, launch});
  check(hcclGraphDestroy(handle));
  say(job, "{} of GPT-2's gradients: {:.2f} ms with plain calls, {:.2f} ms replayed; {:.2f} times faster\n",
      gradients.tensors.size(), times[0] * 1e3, times[1] * 1e3, times[0] / times[1]);
}

// All of them, and then the biases and norms alone.
void graph(const Job& job) {
  Gradients gradients(job);
  replay(job, gradients, 9);
  std::erase_if(gradients.tensors, [](const std::vector<float>& tensor) { return tensor.size() > 4096; });
  replay(job, gradients, 51);
}

// Each turn fits the trace ring, so nothing is dropped, and its time includes writing the file.
void trace(const Job& job, const char* path) {
  constexpr int kCalls = 60000;
  hcclProf_t profiler = nullptr;
  check(hcclProfCreate(&profiler, job.comm, path));
  const auto calls = [&] {
    std::array<float, 2> data{};
    for (int call = 0; call < kCalls; ++call) {
      check(hcclAllReduce(data.data(), data.data(), data.size(), hcclFloat32, hcclSum, job.comm, nullptr));
    }
  };
  const auto times = job.race(11, {calls, [&] {
                                     check(hcclProfStart(profiler));
                                     calls();
                                     check(hcclProfStop(profiler));
                                   }});
  check(hcclProfDestroy(profiler));
  say(job, "An AllReduce of 8 B: {:.3f} us, and {:.3f} us more when it is traced\n", times[0] / kCalls * 1e6,
      (times[1] - times[0]) / kCalls * 1e6);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const char* const argument = argc > 2 ? argv[2] : nullptr;
  if (mode == "group") {
    small_calls(Job());
  } else if (mode == "kinds") {
    different_kinds(Job());
  } else if (mode == "add") {
    allreduce_add(Job());
  } else if (mode == "buckets") {
    buckets(Job(), argument ? std::strtod(argument, nullptr) / 1e3 : 1);
  } else if (mode == "graph") {
    graph(Job());
  } else if (mode == "trace" && argument) {
    trace(Job(), argument);
  } else {
    fmt::print(stderr, "usage: fusion group | add | kinds | buckets [BACKWARD_MS] | graph | trace FILE\n");
    return 2;
  }
}
