#pragma once

#include <hccl.h>

#include <atomic>
#include <condition_variable>
#include <list>

#include "base/mutex.h"
#include "topology/cpu_budget.h"

namespace hccl::engine {

// Workers that help other threads with their calls. They are started when first needed and never ended, and sleep while
// there is nothing to do. Several threads may use one pool at once.
class ThreadPool {
 public:
  // This process's pool for `cpus`, which all its communicators share.
  static ThreadPool& on(const topology::CpuSet& cpus);

  explicit ThreadPool(const topology::CpuSet& cpus) : cpus_(cpus) {}

  // Runs task 0 on this thread, and offers each other task to a worker. A task that has not begun when task 0 ends is
  // dropped, and so is one for which no worker can be started. Returns when none is running.
  void run(size_t tasks, hcclTask_t task, void* argument) noexcept;

 private:
  class alignas(128) Worker {
   public:
    [[noreturn]] void serve();
    void offer(hcclTask_t task, int index, void* argument);
    void cancel_or_join();

    bool is_reserved = false;  // under the pool's lock

   private:
    enum class State : uint8_t { kIdle, kOffered, kRunning };

    void await_offer();

    std::atomic<State> state_{State::kIdle};
    hcclTask_t task_ = nullptr;
    int index_ = 0;
    void* argument_ = nullptr;
    Mutex mutex_;
    std::condition_variable offered_;
    uint64_t offers_ GUARDED_BY(mutex_) = 0;
  };

  // Fills the start of `workers`, and returns that part.
  std::span<Worker*> reserve(std::span<Worker*> workers) noexcept;
  Worker& start_worker() REQUIRES(mutex_);

  topology::CpuSet cpus_;
  Mutex mutex_;
  std::list<Worker> workers_ GUARDED_BY(mutex_);
};

}  // namespace hccl::engine
