#include "comm/profiler.h"

namespace hccl::comm {

void Profiler::start() {
  const LockGuard lock(mutex_);
  if (is_running_) throw Error(hcclInvalidUsage, "the profiler is running already");
  const std::shared_ptr<Session> session = session_.lock();
  if (!session) reject("the profiler's communicator has been destroyed");
  session->tracer().start(file_);
  is_running_ = true;
}

void Profiler::stop() {
  const LockGuard lock(mutex_);
  if (!is_running_) throw Error(hcclInvalidUsage, "the profiler is not running; start it first");
  is_running_ = false;
  if (const std::shared_ptr<Session> session = session_.lock()) session->tracer().stop(*file_);
  file_->throw_if_failed();
}

void Profiler::close() {
  const LockGuard lock(mutex_);
  if (const std::shared_ptr<Session> session = session_.lock()) {
    if (is_running_) {
      is_running_ = false;
      session->tracer().stop(*file_);
    }
    session->tracer().forget(*file_);
  }
  file_->throw_if_failed();
}

}  // namespace hccl::comm
