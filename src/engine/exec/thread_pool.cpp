#include "engine/exec/thread_pool.h"

#include <array>
#include <cassert>
#include <unordered_map>

#include "base/config/settings.h"
#include "base/mutex.h"
#include "base/process.h"
#include "platform/wait/backoff.h"

namespace hccl::engine {
namespace {

// A worker stays awake this long after a task, because large calls often follow each other and a wake-up is slow.
constexpr Duration kMaxWorkerPolling = std::chrono::microseconds(200);

struct ThreadPools {
  Mutex mutex;
  std::unordered_map<topology::CpuSet, ThreadPool> by_cpus GUARDED_BY(mutex);
};

}  // namespace

ThreadPool& ThreadPool::on(const topology::CpuSet& cpus) {
  auto& pools = process_local<ThreadPools>();
  const LockGuard lock(pools.mutex);
  return pools.by_cpus.try_emplace(cpus, cpus).first->second;
}

void ThreadPool::run(size_t tasks, hcclTask_t task, void* argument) noexcept {
  assert(tasks > 0 && tasks <= kMaxThreads);
  std::array<Worker*, kMaxThreads> storage{};
  const std::span<Worker*> workers = reserve(std::span(storage).first(tasks - 1));
  for (size_t index = 0; index < workers.size(); ++index) {
    workers[index]->offer(task, static_cast<int>(index + 1), argument);
  }
  task(0, argument);
  for (Worker* worker : workers) worker->cancel_or_join();
  const LockGuard lock(mutex_);
  for (Worker* worker : workers) worker->is_reserved = false;
}

// Workers are reserved in a fixed order, so a repeated call finds each range in the cache of the core that had it
// before.
std::span<ThreadPool::Worker*> ThreadPool::reserve(std::span<Worker*> workers) noexcept {
  const LockGuard lock(mutex_);
  auto next = workers_.begin();
  for (size_t count = 0; count < workers.size(); ++count) {
    next = std::ranges::find(next, workers_.end(), false, &Worker::is_reserved);
    try {
      workers[count] = next != workers_.end() ? &*next : &start_worker();
    } catch (...) {
      return workers.first(count);  // the call is only slower
    }
    workers[count]->is_reserved = true;
  }
  return workers;
}

ThreadPool::Worker& ThreadPool::start_worker() {
  std::list<Worker> node(1);
  Worker& worker = node.front();
  start_thread("hccl-worker", [this, &worker] {
    try {
      topology::set_thread_affinity(cpus_);  // the thread that started it may since have been bound to one of them
    } catch (...) {
      // The process has lost those CPUs, so the worker keeps the ones that it inherited.
    }
    worker.serve();
  }).detach();
  workers_.splice(workers_.end(), node);
  return worker;
}

void ThreadPool::Worker::serve() {
  for (;;) {
    await_offer();
    // Pairs with the store in offer().
    State offered = State::kOffered;
    if (!state_.compare_exchange_strong(offered, State::kRunning, std::memory_order_acquire)) continue;
    task_(index_, argument_);
    // Pairs with the loads in cancel_or_join().
    state_.store(State::kIdle, std::memory_order_release);
  }
}

// The worker yields between polls, since the application's threads may want this CPU back. Any offer ends a sleep, even
// one that has been cancelled by then, so that the worker is awake for the next.
void ThreadPool::Worker::await_offer() {
  const auto has_offer = [&] { return state_.load(std::memory_order_relaxed) == State::kOffered; };
  for (const Time end = Clock::now() + kMaxWorkerPolling; Clock::now() < end; sched_yield()) {
    if (has_offer()) return;
  }
  UniqueLock lock(mutex_);
  offered_.wait(lock, [&, before = offers_]() REQUIRES(mutex_) { return has_offer() || offers_ != before; });
}

void ThreadPool::Worker::offer(hcclTask_t task, int index, void* argument) {
  task_ = task;
  index_ = index;
  argument_ = argument;
  {
    const LockGuard lock(mutex_);
    ++offers_;
    state_.store(State::kOffered, std::memory_order_release);
  }
  offered_.notify_one();
}

void ThreadPool::Worker::cancel_or_join() {
  constexpr Duration kJoinPeriod = std::chrono::microseconds(50);
  State offered = State::kOffered;
  if (state_.compare_exchange_strong(offered, State::kIdle, std::memory_order_acquire)) return;
  for (platform::Backoff backoff(false); state_.load(std::memory_order_acquire) != State::kIdle;) {
    if (!backoff.pause()) std::this_thread::sleep_for(kJoinPeriod);
  }
}

}  // namespace hccl::engine
