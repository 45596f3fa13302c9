#include "common/async_work.h"

#include <algorithm>

#include "common/failure.h"

namespace hccl::python {

AsyncWork::AsyncWork(std::shared_ptr<const void> buffers, std::function<void()> watch)
    : buffers_(std::move(buffers)), watch_(std::move(watch)) {
  check(hcclStreamCreate(&stream_));
}

AsyncWork::~AsyncWork() { hcclStreamDestroy(stream_); }

bool AsyncWork::poll(double seconds) {
  if (is_complete_) return true;
  const hcclResult_t result = hcclStreamWait(stream_, seconds);
  if (result == hcclInProgress) {
    if (watch_) watch_();
    return false;
  }

  std::shared_ptr<const void> buffers;  // outlives the lock, because dropping a buffer may need the GIL
  const std::lock_guard lock(mutex_);
  if (is_complete_) return true;
  buffers.swap(buffers_);
  try {
    check(result);
  } catch (...) {
    failure_ = std::current_exception();
  }
  is_complete_ = true;
  return true;
}

void AsyncWork::add_comm(std::function<void()> on_report) {
  const std::lock_guard lock(mutex_);
  on_report_.push_back(std::move(on_report));
  ++open_comms_;
}

void AsyncWork::mark_reported() const {
  if (is_reported_->exchange(true)) return;
  // Unlike a wait, this tells the library that the program knows.
  if (is_complete_) hcclStreamSynchronize(stream_);
  std::unique_lock lock(mutex_);
  const std::vector<std::function<void()>> callbacks = on_report_;
  lock.unlock();
  for (const std::function<void()>& callback : callbacks) callback();
}

std::exception_ptr AsyncWork::report_failure() const {
  if (failure()) mark_reported();
  return failure();
}

bool AsyncWork::poll_interruptibly(double seconds) {
  constexpr double kPollSeconds = 0.1;
  // Only the library's waits are counted, because they leave out time that the process spends stopped.
  for (double left = seconds; !poll(std::clamp(left, 0.0, kPollSeconds));) {
    throw_if_signalled();
    left -= kPollSeconds;
    if (left <= 0) return poll();
  }
  return true;
}

}  // namespace hccl::python
