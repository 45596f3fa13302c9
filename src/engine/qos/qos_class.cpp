#include "engine/qos/qos_class.h"

#include <algorithm>

#include "base/process.h"

namespace hccl::engine {
namespace {

double slowest_uplink(const topology::Domain& domain) {
  double slowest = domain.uplink.bytes_per_ns;
  for (const topology::Domain& part : domain.parts) slowest = std::min(slowest, slowest_uplink(part));
  return slowest;
}

bool is_any(const std::atomic<int>& count) { return count.load(std::memory_order_relaxed) > 0; }

}  // namespace

QosClass::QosClass(Priority priority, const topology::Graph& graph)
    : process_(process_local<Process>()),
      priority_(priority),
      uses_network_(graph.uses_network()),
      network_bytes_per_ns_(slowest_uplink(graph.top())) {
  count_as(priority_, 1);
}

QosClass::~QosClass() {
  count_as(priority_, -1);
  if (has_critical_work_) count_as(Priority::kCritical, -1);
}

void QosClass::count_as(Priority priority, int change) noexcept {
  process_.communicators[static_cast<size_t>(priority)] += change;
  if (uses_network_) process_.networked[static_cast<size_t>(priority)] += change;
}

void QosClass::record_critical_work() noexcept {
  last_critical_work_ = Clock::now();
  if (!has_critical_work_.exchange(true)) count_as(Priority::kCritical, 1);
}

void QosClass::expire_critical_work(Time now) noexcept {
  constexpr Duration kCriticalWorkExpiry = std::chrono::seconds(10);
  if (now - last_critical_work_.load() > kCriticalWorkExpiry && has_critical_work_.exchange(false)) {
    count_as(Priority::kCritical, -1);
  }
}

bool QosClass::is_contended() const noexcept { return std::ranges::count_if(process_.communicators, is_any) > 1; }

// Low priority always yields, for the sake of other processes too.
bool QosClass::should_yield() const noexcept {
  int heavier = has_critical_work_ ? -1 : 0;  // not itself
  for (size_t other = 0; other < kPriorities.size(); ++other) {
    if (kPriorities[other].weight > info(priority_).weight) heavier += process_.networked[other];
  }
  return priority_ == Priority::kLow || heavier > 0;
}

}  // namespace hccl::engine
