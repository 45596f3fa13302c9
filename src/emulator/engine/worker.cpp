#include "emulator/engine/worker.h"

#include <algorithm>
#include <cfenv>
#include <thread>
#include <utility>

namespace hccl::emulator {
namespace {

constexpr int kYieldingRounds = 50;
constexpr std::chrono::microseconds kSleepStep{5};
constexpr int kMaxSleepSteps = 200;

// One for all devices, because a stream may wait for another device's work.
Signal& task_ended() { return immortal<Signal>(); }

}  // namespace

std::shared_ptr<Task> Worker::submit(Work work, const Tasks& after) {
  if (!has_thread_) start_thread([this] { serve(); });
  has_thread_ = true;

  auto task = std::make_shared<Task>();
  task->worker = this;
  task->work = std::move(work);
  for (const auto& earlier : after) {
    if (!earlier || earlier->is_done) continue;
    earlier->dependents.push_back(task);
    ++task->awaited;
  }
  ++unfinished_;
  if (task->awaited == 0) admit(task);
  return task;
}

void Worker::wait_for(const Tasks& tasks) const {
  for (const auto& task : tasks) {
    while (task && !task->is_done && failure_ == kOk) task_ended().wait();
  }
  check();
}

void Worker::check() const {
  if (failure_ != kOk) throw Failure{failure_};
}

void Worker::recover() {
  while (unfinished_ != 0) task_ended().wait();
  failure_ = kOk;
}

void Worker::serve() {
  (void)std::fesetenv(FE_DFL_ENV);  // the thread that started this one may flush subnormals
  engine_lock().lock();
  for (int idle_rounds = 0;;) {
    const std::shared_ptr<Task> task = take_ready();
    if (has_kernel_moved_) idle_rounds = 0;
    has_kernel_moved_ = false;
    idle_rounds = task ? 0 : std::min(idle_rounds + 1, kYieldingRounds + kMaxSleepSteps);
    if (!task) {
      back_off(idle_rounds);
    } else if (task->work.may_block) {
      start_thread([this, task] {
        const std::lock_guard held(engine_lock());
        perform(*task);
      });
    } else {
      perform(*task);
    }
  }
}

bool Worker::can_end(Task& task) {
  if (failure_ != kOk) return true;
  if (!task.work.advance) return !task.work.is_ready || task.work.is_ready();
  try {
    const Progress progress = task.work.advance();
    has_kernel_moved_ |= progress != Progress::kBlocked;
    return progress == Progress::kDone;
  } catch (const Failure& failure) {
    failure_ = failure.code;
    return true;
  }
}

// Starts the search at a random task, so that a missing dependency shows.
std::shared_ptr<Task> Worker::take_ready() {
  const size_t first = random_();
  for (size_t step = 0; step < unblocked_.size(); ++step) {
    auto& candidate = unblocked_[(first + step) % unblocked_.size()];
    if (!can_end(*candidate)) continue;
    std::swap(candidate, unblocked_.back());
    auto task = std::move(unblocked_.back());
    unblocked_.pop_back();
    return task;
  }
  return nullptr;
}

void Worker::perform(Task& task) {
  try {
    if (failure_ == kOk && task.work.run) task.work.run();
  } catch (const Failure& failure) {
    failure_ = failure.code;
  }
  finish(task);
}

void Worker::finish(Task& task) {
  task.work = {};
  task.is_done = true;
  task.done_at = std::chrono::steady_clock::now();
  --unfinished_;
  for (const auto& dependent : std::exchange(task.dependents, {})) {
    --dependent->awaited;
    if (dependent->awaited == 0) dependent->worker->admit(dependent);
  }
  task_ended().notify();
}

void Worker::admit(std::shared_ptr<Task> task) {
  unblocked_.push_back(std::move(task));
  has_work_.notify();
}

// The CPU and other processes write the awaited memory without notice.
void Worker::back_off(int idle_rounds) {
  if (unblocked_.empty()) {
    has_work_.wait();
  } else if (idle_rounds > kYieldingRounds) {
    has_work_.wait_for(kSleepStep * (idle_rounds - kYieldingRounds));
  } else {
    const Unlocked unlocked;
    std::this_thread::yield();
  }
}

}  // namespace hccl::emulator
