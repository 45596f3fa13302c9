#include "arrays/group_scope.h"

#include <utility>

#include "arrays/without_gil.h"

namespace hccl::python {
namespace {

thread_local std::weak_ptr<GroupScope> innermost;

}  // namespace

bool GroupScope::is_open() { return !innermost.expired(); }

void GroupScope::refuse_if_open(const std::string& what) {
  if (is_open()) throw Failure(hcclInvalidUsage, what + " cannot be part of a group or a graph");
}

Handle GroupScope::submit(Call call, bool is_async, std::shared_ptr<const int> source) {
  Handle handle = Handle::unstarted(std::move(source));
  if (const std::shared_ptr<GroupScope> scope = innermost.lock()) {
    scope->add(std::move(call), handle);
    scope->is_async_ &= is_async;
    return handle;
  }
  std::vector<Call> alone;
  alone.push_back(std::move(call));
  const auto batch = std::make_shared<const Batch>(std::move(alone));
  const auto issue = [&](hcclStream_t stream) { batch->issue_each(stream); };
  handle.mark_started(without_gil([&] { return batch->start(is_async, issue); }));
  return handle;
}

void GroupScope::add(Call call, Handle handle) {
  calls_.push_back(std::move(call));
  handles_.push_back(std::move(handle));
}

void GroupScope::enter() {
  outer_ = innermost;
  innermost = weak_from_this();
}

void GroupScope::leave() {
  if (innermost.lock().get() != this) {
    throw Failure(hcclInvalidUsage, "groups and recordings must end on the thread that began them, innermost first");
  }
  innermost = outer_;
}

void GroupScope::run_as_group(bool is_critical) {
  is_critical_ |= is_critical;
  if (const std::shared_ptr<GroupScope> outer = outer_.lock()) {
    for (size_t index = 0; index < calls_.size(); ++index) outer->add(std::move(calls_[index]), handles_[index]);
    outer->is_async_ &= is_async_;
    outer->is_critical_ |= is_critical_;
    return;
  }
  const std::shared_ptr<const Batch> batch = take_calls();
  const auto issue = [&](hcclStream_t stream) { as_group([&] { batch->issue_each(stream); }); };
  const std::shared_ptr<AsyncWork> pending = without_gil([&] { return batch->start(is_async_, issue); });
  for (const Handle& handle : handles_) handle.mark_started(pending);
}

std::shared_ptr<const Batch> GroupScope::take_calls() {
  return std::make_shared<const Batch>(std::exchange(calls_, {}), is_critical_);
}

}  // namespace hccl::python
