#pragma once

#include <hccl.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <string>

#include "base/mutex.h"

namespace hccl::control {

// Delivers a communicator's notices to the program's callback, in order. The callback runs with no lock held, on a
// thread ("hccl-notices") that exists only while notices are queued.
class NoticeDispatcher : public std::enable_shared_from_this<NoticeDispatcher> {
 public:
  struct Callback {
    hcclNoticeCallback_t function = nullptr;
    void* data = nullptr;
  };

  // The new callback first gets the ranks that are already lost. The previous callback has returned by the time that
  // this does, unless a callback is the caller.
  void subscribe(hcclComm_t comm, Callback callback);
  Callback callback() const;
  void post(hcclNotice_t kind, int rank, std::string text);

  // Waits until all that has been posted is delivered, unless a callback is the caller.
  void close() { subscribe(nullptr, {}); }

 private:
  struct Notice {
    hcclNotice_t kind;
    int rank;
    std::string text;
  };

  void start_delivering() REQUIRES(mutex_);
  void deliver();

  mutable Mutex mutex_;
  std::condition_variable has_ended_;
  hcclComm_t comm_ GUARDED_BY(mutex_) = nullptr;
  Callback callback_ GUARDED_BY(mutex_);
  std::deque<Notice> queue_ GUARDED_BY(mutex_);
  std::deque<Notice> failed_ranks_ GUARDED_BY(mutex_);
  bool is_delivering_ GUARDED_BY(mutex_) = false;
};

}  // namespace hccl::control
