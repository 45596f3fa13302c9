#pragma once

#include <hccl/hixl.h>

#include <deque>

#include "base/mutex.h"
#include "hixl/completion.h"

namespace hccl::hixl {

// An endpoint's notifications, until the application takes them.
class NotificationQueue {
 public:
  // Throws if the queue is full, which refuses the peer's transfer.
  void check_capacity();
  void add(hixlPeer_t peer, std::string note);
  bool take(hixlNotification_t& notification, Duration timeout);
  void close();

 private:
  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<hixlPeer_t, std::string>> notes_ GUARDED_BY(mutex_);
  bool is_closed_ GUARDED_BY(mutex_) = false;
};

}  // namespace hccl::hixl
