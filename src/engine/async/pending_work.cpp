#include "engine/async/pending_work.h"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <unordered_map>

#include "base/mutex.h"
#include "base/process.h"
#include "engine/async/progress.h"

namespace hccl::engine {
namespace {

// Runs a function once on the progress thread, between two passes over the tasks.
class Inspection final : public ProgressHook {
 public:
  explicit Inspection(std::function<std::vector<PendingOpGroup>()> describe) : task_(std::move(describe)) {}

  std::future<std::vector<PendingOpGroup>> result() { return task_.get_future(); }

  platform::Progress advance() noexcept override {
    task_();
    return platform::Progress::kDone;
  }
  void on_tick(Time /*now*/) noexcept override {}
  PollMode poll_mode() noexcept override { return PollMode::kOnDoorbell; }

 private:
  std::packaged_task<std::vector<PendingOpGroup>()> task_;
};

std::vector<size_t> indices_of(const std::vector<PendingOpGroup>& op_groups, auto is_wanted) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < op_groups.size(); ++index) {
    if (is_wanted(op_groups[index])) indices.push_back(index);
  }
  return indices;
}

}  // namespace

std::vector<PendingCall> OpGroup::pending_calls() const {
  std::vector<PendingCall> calls;
  for (const Operation* operation = active_; operation; operation = operation->next_active_) {
    calls.push_back(operation->as_pending());
  }
  for (const Operation* operation = resumed_; operation; operation = operation->next_active_) {
    calls.push_back(operation->as_pending());
    calls.back().state = PendingCall::State::kActive;
  }
  for (size_t index = 0; parked_ > 0 && index < operations_.size(); ++index) {
    if (has_parked(operations_[index])) calls.push_back(operations_[index].as_pending());
  }
  return calls;
}

// `waiting_` is in the order of submission, so every task comes after its predecessors.
std::vector<PendingOpGroup> ProgressEngine::describe_tasks() {
  const LockGuard lock(mutex_);
  std::vector<PendingOpGroup> op_groups;
  std::unordered_map<const Task*, std::vector<size_t>> predecessors;
  for (const Task::List* list : {&ended_, &running_, &parked_, &ready_, &waiting_}) {
    for (const std::shared_ptr<Task>& task : *list) {
      for (const auto successor : task->successors) predecessors[successor->get()].push_back(op_groups.size());
      op_groups.push_back({task.get(), task->op_group->pending_calls(), std::move(predecessors[task.get()]),
                           task->callback != nullptr});
    }
  }
  return op_groups;
}

std::optional<std::vector<PendingOpGroup>> ProgressEngine::pending_op_groups(Duration max_wait) {
  if (const LockGuard lock(mutex_); !has_thread_) return std::vector<PendingOpGroup>();
  const auto inspection = std::make_shared<Inspection>([this] { return describe_tasks(); });
  std::future<std::vector<PendingOpGroup>> op_groups = inspection->result();
  add_hook(inspection);
  if (op_groups.wait_for(max_wait) != std::future_status::ready) return std::nullopt;
  return op_groups.get();
}

struct BlockedCaller::List {
  Mutex mutex;
  BlockedCaller* first GUARDED_BY(mutex) = nullptr;
  uint64_t waits GUARDED_BY(mutex) = 0;
};

struct BlockedCaller::Copy {
  BlockedThread thread;
  std::optional<PendingOpGroup> op_group;
  const void* task;
  const HealthMonitor* drained;
};

BlockedCaller::BlockedCaller(const Cause& cause) noexcept : cause_(cause), thread_(gettid()) {
  try {
    list_ = &process_local<List>();
  } catch (const std::bad_alloc&) {
    return;  // the thread then counts as running
  }
  const LockGuard lock(list_->mutex);
  ++list_->waits;
  wait_id_ = list_->waits;
  next_ = list_->first;
  list_->first = this;
  if (next_) next_->previous_ = this;
}

BlockedCaller::~BlockedCaller() {
  if (!list_) return;
  const LockGuard lock(list_->mutex);
  BlockedCaller*& link = previous_ ? previous_->next_ : list_->first;
  link = next_;
  if (next_) next_->previous_ = previous_;
}

void BlockedCaller::publish(const OpGroup& op_group) noexcept {
  if (!list_) return;
  try {
    PendingOpGroup latest{.id = this, .calls = op_group.pending_calls(), .ticks = op_group_ ? op_group_->ticks + 1 : 1};
    const LockGuard lock(list_->mutex);
    op_group_ = std::move(latest);
  } catch (const std::bad_alloc&) {
    // The older copy stays, and confirms nothing, because its count of ticks stands still.
  }
}

std::vector<BlockedCaller::Copy> BlockedCaller::copy_all() {
  std::vector<Copy> copies;
  List& list = process_local<List>();
  const LockGuard lock(list.mutex);
  for (const BlockedCaller* caller = list.first; caller; caller = caller->next_) {
    const Cause& cause = caller->cause_;
    const HealthMonitor* const drained = cause.drained ? &cause.drained->health_monitor() : nullptr;
    Copy& copy = copies.emplace_back();
    copy.thread.thread = caller->thread_;
    copy.thread.wait_id = caller->wait_id_;
    copy.op_group = caller->op_group_;
    copy.task = cause.task;
    copy.drained = drained;
    const bool waits_for_thread = cause.is_waiting && (*cause.is_waiting)();
    if (!waits_for_thread) copy.thread.op_groups.emplace();
    std::vector<const HealthMonitor*>& held = copy.thread.held_ranks;
    if (drained) held.push_back(drained);
    for (const CommState* comm_state : cause.held) held.push_back(&comm_state->health_monitor());
    for (size_t call = 0; copy.op_group && call < copy.op_group->calls.size(); ++call) {
      held.push_back(copy.op_group->calls[call].rank);
    }
  }
  return copies;
}

// The threads come first. If they are still in the same waits later, the tasks hold all that they have submitted.
std::optional<PendingWork> PendingWork::of_this_process(Duration max_wait) {
  std::vector<BlockedCaller::Copy> callers = BlockedCaller::copy_all();
  std::optional<std::vector<PendingOpGroup>> tasks = process_local<ProgressEngine>().pending_op_groups(max_wait);
  if (!tasks) return std::nullopt;
  PendingWork work{std::move(*tasks), {}};
  for (BlockedCaller::Copy& caller : callers) {
    if (caller.op_group) {
      caller.thread.op_groups = std::vector{work.op_groups.size()};
      work.op_groups.push_back(std::move(*caller.op_group));
    } else if (caller.thread.op_groups) {
      caller.thread.op_groups = indices_of(work.op_groups, [&](const PendingOpGroup& op_group) {
        return op_group.id == caller.task || std::ranges::count(op_group.calls, caller.drained, &PendingCall::rank) > 0;
      });
    }
    work.threads.push_back(std::move(caller.thread));
  }
  return work;
}

}  // namespace hccl::engine
