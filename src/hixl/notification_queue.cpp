#include "hixl/notification_queue.h"

namespace hccl::hixl {

void NotificationQueue::check_capacity() {
  constexpr size_t kMaxNotifications = 16384;
  const LockGuard lock(mutex_);
  if (notes_.size() < kMaxNotifications) return;
  throw Error(hcclInvalidUsage, "{} notifications wait there; take them with hixlTakeNotification", notes_.size());
}

void NotificationQueue::add(hixlPeer_t peer, std::string note) {
  const LockGuard lock(mutex_);
  notes_.emplace_back(peer, std::move(note));
  changed_.notify_one();
}

bool NotificationQueue::take(hixlNotification_t& notification, Duration timeout) {
  UniqueLock lock(mutex_);
  if (!await(changed_, lock, timeout, [&]() REQUIRES(mutex_) { return is_closed_ || !notes_.empty(); })) return false;
  if (is_closed_) throw Error(hcclInvalidUsage, "the endpoint was destroyed");
  const auto& [peer, note] = notes_.front();
  notification.peer = peer;
  notification.bytes = note.copy(notification.note, sizeof notification.note);
  notes_.pop_front();
  return true;
}

void NotificationQueue::close() {
  const LockGuard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

}  // namespace hccl::hixl
