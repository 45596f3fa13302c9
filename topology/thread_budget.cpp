#include "topology/thread_budget.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/mutex.h"
#include "base/process.h"

namespace hccl::topology {
namespace {

struct DefaultThreadLimit {
  Mutex mutex;
  int threads GUARDED_BY(mutex) = kMaxDefaultThreads;
};

int default_threads(double ranks_per_cpu) {
  constexpr double kRoundingError = 1e-6;  // the load is itself a quotient
  const double threads = std::floor(1 / ranks_per_cpu / kCpusPerDefaultThread + kRoundingError);
  return static_cast<int>(std::clamp<double>(threads, 1, kMaxDefaultThreads));
}

// Channels multiply the size of every rank's shared memory, which could then break a limit that one channel meets.
bool has_size_limit() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_FSIZE}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

}  // namespace

ThreadBudget ThreadBudget::of_this_process(const Settings& settings) {
  auto& limit = process_local<DefaultThreadLimit>();
  const LockGuard lock(limit.mutex);
  return {settings.threads, has_size_limit() ? 1 : limit.threads};
}

void ThreadBudget::record_load(double ranks_per_cpu) {
  auto& limit = process_local<DefaultThreadLimit>();
  const LockGuard lock(limit.mutex);
  limit.threads = std::min(limit.threads, default_threads(ranks_per_cpu));
}

int ThreadBudget::threads(double ranks_per_cpu) const {
  const int wanted = requested > 0 ? requested : std::min(max_default, default_threads(ranks_per_cpu));
  return std::clamp(wanted, 1, kMaxThreads);
}

}  // namespace hccl::topology
