#include "control/recovery/notice_dispatcher.h"

#include "base/process.h"

namespace hccl::control {
namespace {

// Two callbacks that waited for each other would never end.
thread_local bool is_in_callback = false;

}  // namespace

void NoticeDispatcher::subscribe(hcclComm_t comm, Callback callback) {
  UniqueLock lock(mutex_);
  has_ended_.wait(lock, [&]() REQUIRES(mutex_) { return !is_delivering_ || is_in_callback; });
  comm_ = comm;
  callback_ = callback;
  queue_.clear();
  if (!callback.function) return;
  queue_ = failed_ranks_;
  start_delivering();
}

NoticeDispatcher::Callback NoticeDispatcher::callback() const {
  const LockGuard lock(mutex_);
  return callback_;
}

void NoticeDispatcher::post(hcclNotice_t kind, int rank, std::string text) {
  const LockGuard lock(mutex_);
  if (kind == hcclNoticeRankLost) failed_ranks_.push_back({kind, rank, text});
  if (!callback_.function) return;
  queue_.push_back({kind, rank, std::move(text)});
  start_delivering();
}

void NoticeDispatcher::start_delivering() {
  if (queue_.empty() || is_delivering_) return;
  start_thread("hccl-notices", [self = shared_from_this()] { self->deliver(); }).detach();
  is_delivering_ = true;
}

void NoticeDispatcher::deliver() {
  is_in_callback = true;
  UniqueLock lock(mutex_);
  while (!queue_.empty()) {
    const Notice notice = std::move(queue_.front());
    queue_.pop_front();
    const Callback callback = callback_;
    hcclComm_t comm = comm_;
    lock.unlock();
    callback.function(comm, notice.kind, notice.rank, notice.text.c_str(), callback.data);
    lock.lock();
  }
  is_delivering_ = false;
  has_ended_.notify_all();
}

}  // namespace hccl::control
