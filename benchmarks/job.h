#pragma once

// What the small benchmarks share.

#include <hccl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <vector>

namespace bench {

inline void check(hcclResult_t result) {
  if (result != hcclSuccess) std::exit(1);  // hccl has printed why
}

inline double seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

// This rank of the launcher's job.
class Job {
 public:
  Job() {
    check(hcclCommInitFromEnv(&comm));
    check(hcclCommUserRank(comm, &rank));
    check(hcclCommCount(comm, &ranks));
  }
  ~Job() { check(hcclCommDestroy(comm)); }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // The slowest rank's seconds.
  double time(const std::function<void()>& work) const {
    check(hcclBarrier(comm, nullptr));
    const double start = seconds();
    work();
    double took = seconds() - start;
    check(hcclAllReduce(&took, &took, 1, hcclFloat64, hcclMax, comm, nullptr));
    return took;
  }

  // The median seconds of each rival. They take turns, after one turn each to warm up.
  std::vector<double> race(int turns, const std::vector<std::function<void()>>& rivals) const {
    std::vector<std::vector<double>> times(rivals.size());
    for (int turn = -1; turn < turns; ++turn) {
      for (size_t rival = 0; rival < rivals.size(); ++rival) {
        if (const double took = time(rivals[rival]); turn >= 0) times[rival].push_back(took);
      }
    }
    std::vector<double> medians;
    for (const std::vector<double>& its : times) medians.push_back(quantile(its, 0.5));
    return medians;
  }

  hcclComm_t comm = nullptr;
  int rank = 0;
  int ranks = 0;
};

}  // namespace bench
